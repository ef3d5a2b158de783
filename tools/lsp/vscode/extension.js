// Starts `choreo lsp` for the .co files of a window.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const settings = workspace.getConfiguration("choreo");
  const server = { command: settings.get("path"), args: ["lsp", ...settings.get("flags")] };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "choreo" }));
  client = new LanguageClient("choreo", "Choreo", server, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
