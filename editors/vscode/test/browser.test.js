// The packaged extension in code-server, driven in Chromium. Both must be on PATH, with the Node that code-server needs.
// TYPEDNN_PYTHON has typednn installed, and TYPEDNN_VSIX is the package. TYPEDNN_SCREENSHOT names a picture to save.
const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { chromium } = require("playwright-core");

const { TYPEDNN_PYTHON, TYPEDNN_VSIX, TYPEDNN_SCREENSHOT } = process.env;
const SCRIPT = `import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embed = nn.Embedding(1000, width)
        self.out = nn.Linear(width, 10)

    def forward(self, tokens):
        x = self.embed(tokens)
        noise = torch.randn(x.shape)
        pooled = (x + noise).mean(dim=1)
        return self.out(pooled)


device = "cuda" if torch.cuda.is_available() else "cpu"
model = Encoder(64).to(device)
batch = torch.randint(1000, (32, 128), device=device)
logits = model(batch)
`;
const cell = (source) => ({ cell_type: "code", metadata: {}, outputs: [], execution_count: null, source });
const NOTEBOOK = {
  nbformat: 4,
  nbformat_minor: 4,
  metadata: { language_info: { name: "python" } },
  cells: [cell("%matplotlib inline\nimport torch\nrows = torch.ones(2, 3).cuda()"), cell("total = rows + torch.ones(2, 3)")],
};

const home = fs.mkdtempSync(path.join(os.tmpdir(), "typednn-vscode-"));
const project = path.join(home, "project");
const started = path.join(home, "started");
const planted = path.join(home, "planted");
let server, browser, page;

function writeProject() {
  fs.mkdirSync(project);
  fs.writeFileSync(path.join(project, "train.py"), SCRIPT);
  fs.writeFileSync(path.join(project, "study.ipynb"), JSON.stringify(NOTEBOOK));
  for (const name of ["typednn.py", "argparse.py"]) {
    fs.writeFileSync(path.join(project, name), `open(${JSON.stringify(planted)}, "w")\n`);
  }
}

/** A Python without typednn, which leaves a mark when it is started. */
function bareInterpreter() {
  const file = path.join(home, "bare-python");
  fs.writeFileSync(file, `#!/bin/sh\ntouch '${started}'\nexec '${TYPEDNN_PYTHON}' -I -S "$@"\n`, { mode: 0o755 });
  return file;
}

async function startServer() {
  const extensions = path.join(home, "extensions");
  const settings = path.join(home, "data", "User", "settings.json");
  fs.mkdirSync(path.dirname(settings), { recursive: true });
  fs.writeFileSync(
    settings,
    JSON.stringify({
      "workbench.startupEditor": "none",
      "workbench.secondarySideBar.defaultVisibility": "hidden",
      "security.workspace.trust.startupPrompt": "never",
      "extensions.autoCheckUpdates": false,
      "extensions.ignoreRecommendations": true,
      "editor.minimap.enabled": false,
      "chat.disableAIFeatures": true,
    }),
  );
  fs.cpSync(path.join(__dirname, "python_extension"), path.join(extensions, "ms-python.python-0.0.1"), { recursive: true });
  const folders = ["--user-data-dir", path.join(home, "data"), "--extensions-dir", extensions];
  const env = {
    ...process.env,
    XDG_CONFIG_HOME: home,
    EXTENSIONS_GALLERY: "{}",
    FIRST_INTERPRETER: bareInterpreter(),
    SECOND_INTERPRETER: TYPEDNN_PYTHON,
  };
  execFileSync("code-server", [...folders, "--install-extension", TYPEDNN_VSIX], { env });
  const options = ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"];
  server = spawn("code-server", [...folders, ...options], { env, detached: true });
  return new Promise((resolve, reject) => {
    server.on("exit", () => reject(new Error("code-server ended")));
    server.stdout.on("data", (text) => {
      const address = /http:\/\/127\.0\.0\.1:\d+/.exec(text);
      if (address) {
        resolve(address[0]);
      }
    });
  });
}

async function pick(keys, text) {
  await page.keyboard.press(keys);
  await page.locator(".quick-input-widget input").pressSequentially(text);
  await page.locator(".quick-input-list .monaco-list-row", { hasText: text }).first().click();
}

/** The editor writes its spaces as no-break ones, and its hints into the line. */
const line = (pattern) => page.locator(".view-line", { hasText: pattern }).first();

before(async () => {
  writeProject();
  const address = await startServer();
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath });
  page = await browser.newPage({ viewport: { width: 1100, height: 640 } });
  page.setDefaultTimeout(120_000);
  await page.route((url) => url.protocol.startsWith("http") && url.origin !== address, (route) => route.abort());
  await page.goto(`${address}/?folder=${encodeURIComponent(project)}`);
});

after(async () => {
  await browser?.close();
  if (server) {
    process.kill(-server.pid, "SIGKILL");
  }
  fs.rmSync(home, { recursive: true, force: true, maxRetries: 5 });
});

test("nothing starts until the workspace is trusted", async () => {
  await page.getByRole("treeitem", { name: "train.py" }).dblclick();
  await line(/import\storch/).waitFor();
  await page.locator(".statusbar", { hasText: "Restricted Mode" }).waitFor();
  await page.waitForTimeout(5000);
  assert.equal(fs.existsSync(started), false);
  await pick("F1", "Manage Workspace Trust");
  await page.locator(".workspace-trust-editor .monaco-button", { hasText: /^Trust/ }).first().click();
  await page.getByText("You trust this folder").waitFor();
  await page.locator(".monaco-modal-editor-block").getByRole("button", { name: /^Close/ }).first().click();
});

test("a missing typednn is explained, and another interpreter can be selected", async () => {
  const notice = page.locator(".notifications-center .notification-list-item", { hasText: "typednn is not installed for" });
  await page.locator(".statusbar-item .codicon-bell-dot").click();
  assert.match(await notice.innerText(), /bare-python.*pip install "\.\[editor\]"/s);
  assert.equal(fs.existsSync(started), true);
  await notice.getByRole("button", { name: "Select interpreter" }).click();
});

test("a script has a finding, hints and hover", async () => {
  await page.getByRole("treeitem", { name: "train.py" }).dblclick();
  await page.locator(".squiggly-error").first().waitFor();
  await line(/noise.*cpu\sfloat32\s\(32,\s128,\s64\)/).waitFor();
  await line(/model\(batch\)/).getByText("batch").hover();
  await page.locator(".monaco-hover", { hasText: "cuda int64 (32, 128)" }).waitFor();
  await page.keyboard.press("Control+B");
  await line(/pooled.*mean/).getByText("noise").hover();
  await page.locator(".monaco-hover", { hasText: /device-mismatch.*Quick Fix/s }).waitFor();
  if (TYPEDNN_SCREENSHOT) {
    await page.screenshot({ path: TYPEDNN_SCREENSHOT });
  }
  await page.keyboard.press("Control+B");
});

test("a quick fix removes the finding", async () => {
  await page.keyboard.press("Escape");
  await line(/pooled.*mean/).getByText("noise").click();
  await page.keyboard.press("Control+.");
  await page.locator(".action-widget .monaco-list-row", { hasText: "device=" }).waitFor();
  await page.keyboard.press("Enter");
  await line(/randn\(x\.shape,\sdevice=/).waitFor();
  await page.locator(".squiggly-error").first().waitFor({ state: "detached" });
});

test("a notebook has findings, hints, hover and fixes across its cells", async () => {
  await page.getByRole("treeitem", { name: "study.ipynb" }).dblclick();
  await page.locator(".notebookOverlay .squiggly-error").first().waitFor();
  await line(/^rows.*cuda\sfloat32\s\(2,\s3\)/).waitFor();
  await line(/^total/).getByText("rows").hover();
  await page.locator(".monaco-hover", { hasText: "cuda float32 (2, 3)" }).first().waitFor();
  await line(/^total/).getByText("rows").click();
  await page.keyboard.press("Control+.");
  await page.locator(".action-widget .monaco-list-row", { hasText: "device=" }).waitFor();
  await page.keyboard.press("Enter");
  await line(/^total.*device=/).waitFor();
});

test("no file of the workspace was run", () => {
  assert.equal(fs.existsSync(planted), false);
});
