import { join } from "node:path";
import type { InlineConfig } from "vite";

/** Where each page's bundle goes. They are committed, so that installing lablag needs no Node.js. */
export const BUNDLES = {
  dashboard: join(import.meta.dirname, "../src/lablag/live/web/static"),
  workbench: join(import.meta.dirname, "../src/lablag/workbench/static"),
};

export const configFor = (page: string, outDir: string): InlineConfig => ({
  configFile: false,
  logLevel: "warn",
  root: join(import.meta.dirname, "src", page),
  base: "./", // a reverse proxy may serve the page under a prefix
  build: {
    outDir,
    emptyOutDir: true,
    license: { fileName: "licences.txt" },
    modulePreload: false,
    rolldownOptions: { output: { entryFileNames: `${page}.js`, assetFileNames: `${page}[extname]` } },
  },
});
