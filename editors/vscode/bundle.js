// Bundles the extension into one file, beside the licences of all that the file holds.
const fs = require("node:fs");
const path = require("node:path");
const esbuild = require("esbuild");

const { metafile } = esbuild.buildSync({
  entryPoints: ["src/extension.ts"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  platform: "node",
  external: ["vscode"],
  metafile: true,
});

const inputs = Object.keys(metafile.inputs);
const packages = new Set(inputs.flatMap((input) => input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
const licences = [fs.readFileSync("../../LICENSE", "utf8")];
for (const folder of packages) {
  const file = fs.readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  licences.push(`${path.basename(folder)}\n\n${fs.readFileSync(path.join(folder, file), "utf8")}`);
}
fs.writeFileSync("dist/LICENSE.txt", licences.join("\n\n---\n\n"));
