// Which Python runs the server, and what that Python lacks.
import { execFile } from "node:child_process";
import * as os from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import type { PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";

// Prints the first thing that is missing. It is valid in any Python 3, and imports neither package.
const PROBE = `
import importlib.util, sys
if sys.version_info < (3, 11):
    print("python")
else:
    print(next((name for name in ("typednn", "pygls") if not importlib.util.find_spec(name)), ""))
`;

export async function pythonExtension(): Promise<PythonExtension | undefined> {
  return vscode.extensions.getExtension<PythonExtension>("ms-python.python")?.activate();
}

export async function chosenInterpreter(): Promise<string> {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const setting = vscode.workspace.getConfiguration("typednn").get<string>("interpreter");
  if (setting) {
    const root = folder?.fsPath ?? os.homedir();
    const expanded = setting.replace("${workspaceFolder}", () => root).replace(/^~(?=[\\/])/, () => os.homedir());
    return /[\\/]/.test(expanded) ? path.resolve(root, expanded) : expanded;
  }
  const environments = (await pythonExtension())?.environments;
  const selected = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
  return selected?.executable.uri?.fsPath ?? (process.platform === "win32" ? "python" : "python3");
}

/** Why the server cannot start, and what to do. The probe runs in `ownFolder`, away from the user's modules. */
export async function obstacle(python: string, ownFolder: string): Promise<string | undefined> {
  let missing: string;
  try {
    const { stdout } = await promisify(execFile)(python, ["-c", PROBE], { cwd: ownFolder, timeout: 30_000 });
    missing = stdout.trim();
  } catch {
    return `typednn cannot run ${python}. Select an interpreter, or set typednn.interpreter.`;
  }
  switch (missing) {
    case "python":
      return `typednn needs Python 3.11 or later, and ${python} is older.`;
    case "typednn":
      return `typednn is not installed for ${python}. In a clone of typednn, run that Python with: -m pip install ".[editor]"`;
    case "pygls":
      return `typednn's language server needs pygls. Run ${python} with: -m pip install "pygls>=2"`;
    default:
      return undefined;
  }
}
