// Prints each model's download, and how far its embeddings of a text's lines are from the original's.
//
//     node compare.js TEXT minilm.dusq model_quantized.onnx

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

import { Archive } from "dusq";

import { embedder, similarity } from "./minilm.js";

const LINES = 200;
const LINE_LENGTH = 300;

const [text, ...paths] = process.argv.slice(2);
const lines = readFileSync(text, "utf8").split("\n").filter((line) => line.length > 60);
const read = (name) => readFileSync(`${import.meta.dirname}/minilm/${name}`);

async function embeddings(model) {
  const [embed, all] = [await embedder(model, read), []];
  for (const line of lines.slice(0, LINES)) all.push(await embed(line.slice(0, LINE_LENGTH)));
  return all;
}

const original = await embeddings(read("onnx/model.onnx"));
const rows = {};
for (const path of paths) {
  const bytes = readFileSync(path);
  const model = path.endsWith(".dusq") ? (await Archive.open(bytes)).restore("onnx/model.onnx") : bytes;
  const distances = (await embeddings(model)).map((own, at) => 1 - similarity(own, original[at]));
  rows[path] = {
    bytes: bytes.length,
    gzipped: gzipSync(bytes).length,
    "1 − cosine": (distances.reduce((a, b) => a + b) / distances.length).toPrecision(2),
  };
}
console.table(rows);
