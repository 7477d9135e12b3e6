// Serves this folder to this machine alone.

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";

const SCRIPT = "text/javascript";
const TYPES = { ".html": "text/html", ".js": SCRIPT, ".mjs": SCRIPT, ".wasm": "application/wasm" };

export const server = createServer(async (request, response) => {
  try {
    // Parsing takes every `..` out of the path.
    const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const bytes = await readFile(new URL(`.${path}`, import.meta.url));
    response.setHeader("Content-Type", TYPES[extname(path)] ?? "application/octet-stream").end(bytes);
  } catch {
    response.writeHead(404).end();
  }
});
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
export const address = `http://127.0.0.1:${server.address().port}/`;
console.log(address);
