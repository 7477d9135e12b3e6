// The JavaScript interface's part of run.sh.

import { readFileSync } from "node:fs";

import { Archive } from "../../js/dist/index.js";

const now = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1e3;
const bytes = readFileSync(process.argv[2]);
let [out, fastest] = [new Float32Array(), Infinity];
// It runs for longer than the others, since V8 optimizes the decoder only as it is used.
for (let runs = 0, started = now(); runs < 3 || now() - started < 3000; runs++) {
  const before = now();
  const archive = await Archive.open(bytes);
  for (const tensor of archive.tensors.filter((tensor) => tensor.isFloat)) {
    if (tensor.elements > out.length) out = new Float32Array(tensor.elements);
    archive.decode(tensor, { dtype: "F32", into: out.subarray(0, tensor.elements) });
  }
  fastest = Math.min(fastest, now() - before);
}
console.log(fastest.toFixed(3));
