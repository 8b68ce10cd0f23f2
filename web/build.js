// Bundles the viewer into the Rust crate that embeds it. With --check, fails if the bundle is stale.
import { build } from "esbuild";
import { readFileSync } from "node:fs";

const check = process.argv.includes("--check");
const licence = readFileSync(new URL("node_modules/preact/LICENSE", import.meta.url), "utf8");
const { outputFiles } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: [
    { in: "src/main.tsx", out: "viewer" },
    { in: "src/styles/index.css", out: "viewer" },
  ],
  outdir: "../crates/viewer/assets",
  banner: { js: `/*! Built from web/ by \`npm run build\`. Includes Preact:\n\n${licence}*/` },
  bundle: true,
  minify: true,
  lineLimit: 500,
  target: ["chrome111", "firefox120", "safari17"],
  write: !check,
});

for (const { path, text } of outputFiles ?? []) {
  if (readFileSync(path, "utf8") !== text) {
    console.error(`${path} is out of date; run \`npm run build\` in web/ and commit the result`);
    process.exitCode = 1;
  }
}
