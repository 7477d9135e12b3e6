// Drives the page in headless Chromium, which is on PATH or named by CHROMIUM.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { embedder, similarity } from "./minilm.js";
import { address, server } from "./serve.js";

// Chromium makes no connections of its own, and can reach nothing but this machine.
const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-gpu",
  "--disable-quic",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--no-first-run",
  "--no-proxy-server",
];

after(() => server.close());

test("the page ranks answers as the original model does", async (context) => {
  const executablePath = process.env.CHROMIUM ?? `${execFileSync("which", ["chromium"])}`.trim();
  const browser = await chromium.launch({ executablePath, args: OFFLINE });
  after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(address);
  const status = await page.getByText(/Fetched|Failed/).textContent();
  context.diagnostic(status);
  assert.match(status, /restored 90\.4 MB/);
  await page.getByRole("button").click();
  await page.getByRole("listitem").nth(2).waitFor();
  const lines = await page.getByRole("listitem").allTextContents();
  assert.match(lines[0], /Compress the file/);
  assert.deepEqual(requests.filter((url) => !url.startsWith(address)), []);

  const read = (name) => readFileSync(`${import.meta.dirname}/minilm/${name}`);
  const embed = await embedder(read("onnx/model.onnx"), read);
  const question = await embed(await page.getByLabel("Question").inputValue());
  for (const [, score, answer] of lines.map((line) => line.match(/(\S+) (.*)/))) {
    assert.ok(Math.abs(score - similarity(question, await embed(answer))) < 0.03, answer);
  }
});
