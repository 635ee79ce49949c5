// Fail unless each committed bundle is what the source builds.

import { mkdtempDisposableSync, readdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "vite";
import { BUNDLES, configFor } from "./bundles.ts";

const contents = (folder: string) =>
  new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "utf8").replaceAll("\r\n", "\n")]));

for (const [page, bundle] of Object.entries(BUNDLES)) {
  using folder = mkdtempDisposableSync(join(tmpdir(), "lablag-bundle-"));
  await build(configFor(page, folder.path));
  const [fresh, committed] = [contents(folder.path), contents(bundle)];
  const stale = [...new Set([...fresh.keys(), ...committed.keys()])].filter(
    (name) => fresh.get(name) !== committed.get(name),
  );
  if (stale.length) {
    console.error(`The ${page} is out of date (${stale.join(", ")}). Run "npm run build" in frontend/, and commit it.`);
    process.exitCode = 1;
  }
}
