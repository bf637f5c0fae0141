// Builds the prebuilt extension that the wheel ships. The same source gives the same bytes.
import { buildSync } from "esbuild";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";

const { name, version, description, license } = JSON.parse(readFileSync("package.json", "utf8"));
const target = `../jupyter-config/labextensions/${name}`;

const { outputFiles, metafile } = buildSync({
  entryPoints: ["src/index.ts"],
  bundle: true,
  packages: "external",
  loader: { ".css": "text" },
  format: "cjs",
  target: "es2022",
  minify: true,
  metafile: true,
  write: false,
});
const imports = Object.values(metafile.outputs).flatMap((output) => output.imports);
const packages = [...new Set(imports.map(({ path }) => path))].sort();

// JupyterLab loads a module federation container. All that we import is the page's own, so ours
// needs no runtime: it takes each package from the scope that it is given.
const container = `(() => {
let scope;
(window._JUPYTERLAB ??= {})[${JSON.stringify(name)}] = {
  init(shared) { scope = shared; },
  async get() {
    const loaded = {}, module = {}, require = (name) => loaded[name];
    await Promise.all(${JSON.stringify(packages)}.map(async (name) => {
      loaded[name] = (await Object.values(scope[name])[0].get())();
    }));
    ${outputFiles[0].text}
    return () => module.exports;
  },
};
})();
`;

// Browsers keep an extension's files for good, so the name has to change with the content.
const digest = createHash("sha256").update(container).digest("hex").slice(0, 16);
const load = `static/remoteEntry.${digest}.js`;
const jupyterlab = { extension: true, _build: { load, extension: "./extension" } };
rmSync(target, { recursive: true, force: true });
mkdirSync(`${target}/static`, { recursive: true });
writeFileSync(`${target}/${load}`, container);
const manifest = { name, version, description, license, jupyterlab };
writeFileSync(`${target}/package.json`, JSON.stringify(manifest, null, 2) + "\n");
