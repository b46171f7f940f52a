// The part of the API of @vscode/python-extension that typednn uses. Selecting goes from the first interpreter to the second.
const vscode = require("vscode");

exports.activate = () => {
  const changed = new vscode.EventEmitter();
  let path = process.env.FIRST_INTERPRETER;
  vscode.commands.registerCommand("python.setInterpreter", () => {
    path = process.env.SECOND_INTERPRETER;
    changed.fire({ id: path, path });
  });
  return {
    environments: {
      getActiveEnvironmentPath: () => ({ id: path, path }),
      resolveEnvironment: async (environment) => ({ executable: { uri: vscode.Uri.file(environment.path) } }),
      onDidChangeActiveEnvironmentPath: changed.event,
    },
  };
};
