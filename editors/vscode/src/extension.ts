// Keeps one `typednn lsp` running with the selected interpreter. The server does all the rest.
import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { chosenInterpreter, obstacle, pythonExtension } from "./interpreter";

let client: LanguageClient | undefined;
let lastRestart: Promise<void> = Promise.resolve();

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("typednn", { log: true });

  // In turn, so that two changes in quick succession never leave two servers.
  const restart = () => {
    lastRestart = lastRestart
      .then(stop)
      .then(() => start(context, log))
      .catch((error) => log.error(String(error)));
    return lastRestart;
  };

  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("typednn.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("typednn.interpreter")) {
        restart();
      }
    }),
  );
  const python = await pythonExtension();
  if (python) {
    context.subscriptions.push(python.environments.onDidChangeActiveEnvironmentPath(restart));
  }
  await restart();
}

export function deactivate(): Promise<void> {
  return lastRestart.then(stop);
}

async function start(context: vscode.ExtensionContext, log: vscode.LogOutputChannel): Promise<void> {
  const python = await chosenInterpreter();
  const problem = await obstacle(python, context.extensionPath);
  if (problem) {
    log.error(problem);
    explain(problem);
    return;
  }
  log.info(`Starting the server with ${python}`);
  // -P keeps the workspace off the import path, so that no file of the user's is run.
  const server = { command: python, args: ["-P", "-m", "typednn", "lsp"] };
  const documentSelector = [
    { language: "python", scheme: "file" },
    { language: "python", scheme: "untitled" },
    { language: "python", notebook: "*" },
  ];
  client = new LanguageClient("typednn", "typednn", server, { documentSelector, outputChannel: log });
  await client.start();
}

async function stop(): Promise<void> {
  const running = client;
  client = undefined;
  // One that has crashed, or never started, refuses to stop.
  await running?.dispose().catch(() => undefined);
}

async function explain(problem: string): Promise<void> {
  const commands = new Map([["Try again", "typednn.restart"]]);
  if (await pythonExtension()) {
    commands.set("Select interpreter", "python.setInterpreter");
  }
  // A notification turns `[text](target)` into a link, and the message holds a path.
  const answer = await vscode.window.showWarningMessage(problem.replaceAll("](", "] ("), ...commands.keys());
  const command = answer && commands.get(answer);
  if (command) {
    await vscode.commands.executeCommand(command);
  }
}
