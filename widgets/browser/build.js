// Bundles each src/NAME/index.js into guzzle_widgets/static/NAME.js, beside the licences of what it holds.

import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const STATIC = "../guzzle_widgets/static";
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const pins = readJson("package.json").dependencies;

/** The folders of the packages that a bundle was made from. */
function packagesIn(metafile) {
  const folders = Object.keys(metafile.inputs).map((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0]);
  return [...new Set(folders.filter(Boolean))].sort();
}

/** There is no lock file, so package.json pins indirect dependencies too. */
function requirePins(packages) {
  const loose = packages.filter(({ name, version }) => pins[name] !== version);
  if (loose.length) {
    throw new Error(`Pin what is bundled: npm install ${loose.map((p) => `${p.name}@${p.version}`).join(" ")}`);
  }
}

function licence({ folder, name, version }) {
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  if (!file) throw new Error(`${name} has no licence file.`);
  return `${name} ${version}\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
}

for (const name of readdirSync("src").filter((folder) => existsSync(`src/${folder}/index.js`))) {
  const { metafile } = await build({
    entryPoints: [`src/${name}/index.js`],
    outfile: `${STATIC}/${name}.js`,
    banner: { js: `// Built by \`make static\` from widgets/browser/src/${name}. Licences: ${name}.licences.txt` },
    bundle: true,
    format: "esm",
    legalComments: "none",
    metafile: true,
    minify: true,
    target: "es2022",
  });
  const packages = packagesIn(metafile).map((folder) => ({ ...readJson(`${folder}/package.json`), folder }));
  requirePins(packages);
  const licences = packages.map(licence).join(`\n${"-".repeat(79)}\n\n`);
  writeFileSync(`${STATIC}/${name}.licences.txt`, licences || "This bundle holds no other package.\n");
}
