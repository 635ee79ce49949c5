// Write each page's bundle.

import { build } from "vite";
import { BUNDLES, configFor } from "./bundles.ts";

for (const [page, folder] of Object.entries(BUNDLES)) await build(configFor(page, folder));
