import { join } from "node:path";
import { defineConfig } from "vite";

/** The bundle is committed, so that installing lablag needs no Node.js. */
export const BUNDLE = join(import.meta.dirname, "../src/lablag/live/web/static");

export default defineConfig({
  root: join(import.meta.dirname, "src/dashboard"),
  base: "./", // a reverse proxy may serve the page under a prefix
  build: {
    outDir: BUNDLE,
    emptyOutDir: true,
    license: { fileName: "licences.txt" },
    modulePreload: false,
    rolldownOptions: { output: { entryFileNames: "dashboard.js", assetFileNames: "dashboard[extname]" } },
  },
});
