import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { brotliCompressSync } from "node:zlib";

import { Archive, DusqError } from "dusq";

const KEPT = process.env.DUSQ_ARCHIVES ?? `${import.meta.dirname}/../../tests/archives`;
const kept = (name, folder = "accepted") => fs.readFileSync(`${KEPT}/${folder}/${name}.dusq`);
const bytesOf = (values) => Buffer.from(values.buffer, values.byteOffset, values.byteLength);

function expectations(folder) {
  const lines = fs.readFileSync(`${KEPT}/${folder}/expected.txt`, "utf8").trim().split("\n");
  return lines.map((line) => line.match(/(\S+) +(.*)/).slice(1));
}

const CRC_TABLE = Array.from({ length: 256 }, (_, byte) => {
  let crc = BigInt(byte);
  for (let bit = 0; bit < 8; bit++) crc = (crc >> 1n) ^ (crc & 1n ? 0x9a6c9329ac4bc9b5n : 0n);
  return crc;
});

/** CRC-64/NVME, as the native tests keep it. */
function checksum(pieces) {
  let crc = 2n ** 64n - 1n;
  for (const byte of Buffer.concat(pieces)) crc = CRC_TABLE[Number(crc & 255n) ^ byte] ^ (crc >> 8n);
  return (crc ^ (2n ** 64n - 1n)).toString(16).padStart(16, "0");
}

async function decodeAll(bytes) {
  const archive = await Archive.open(bytes, { base: kept("base") });
  const values = archive.tensors.map((tensor) => archive.decode(tensor, { dtype: tensor.dtype }));
  const files = archive.files().filter(({ size }) => size !== undefined).map(({ path }) => archive.restore(path));
  return { values: values.map(bytesOf), files: files.map(bytesOf) };
}

test("the kept archives give the native decoder's bytes", async () => {
  for (const [name, expected] of expectations("accepted")) {
    const { values, files } = await decodeAll(kept(name));
    const unzipped = files.filter((file) => file.toString("latin1", 0, 2) !== "PK");
    assert.equal(`${checksum(values)} ${checksum(unzipped)}`, expected, name);
  }
});

test("the refused archives are refused for the native decoder's reasons", async () => {
  for (const [name, words] of expectations("refused")) {
    const isRight = (error) => error instanceof DusqError && error.message.includes(words);
    await assert.rejects(decodeAll(kept(name, "refused")), isRight, name);
  }
});

test("the decoder is under 300 kB compressed with Brotli", () => {
  const folder = new URL(".", import.meta.resolve("dusq"));
  const names = fs.readdirSync(folder).filter((name) => !name.endsWith(".ts"));
  const sizes = names.map((name) => brotliCompressSync(fs.readFileSync(new URL(name, folder))).length);
  assert.ok(sizes.reduce((a, b) => a + b) < 300_000, `${sizes}`);
});

test("every kind of source opens", async () => {
  const bytes = kept("folder-lossless");
  const read = (offset, out) => bytes.copy(out, 0, offset);
  const shifted = Buffer.concat([Buffer.alloc(3), bytes]).subarray(3);
  const sources = [shifted, new Uint8Array(bytes).buffer, new Blob([bytes]), new Response(bytes)];
  for (const source of [...sources, { size: bytes.length, read }]) {
    const archive = await Archive.open(source);
    assert.deepEqual(archive.tensor("b.weight").shape, [4, 5]);
    assert.ok(archive.decode("a.ids") instanceof BigInt64Array);
    assert.deepEqual(archive.metadata(), { format: "pt" });
    assert.equal(typeof JSON.parse(bytesOf(archive.restore("config.json"))), "object");
  }
});

test("a tensor of many strides, its rows and its file are as the command restores them", async () => {
  const folder = fs.mkdtempSync(`${tmpdir()}/dusq-`);
  after(() => fs.rmSync(folder, { recursive: true }));
  const [rows, columns] = [2601, 1003];
  const values = new Float32Array(rows * columns).map((_, at) => Math.sin(at * at) * Math.cos(at));
  const weight = { dtype: "F32", shape: [rows, columns], data_offsets: [0, values.byteLength] };
  const header = Buffer.from(JSON.stringify({ "\ufeffé.weight": weight }));
  const length = bytesOf(BigUint64Array.of(BigInt(header.length)));
  fs.writeFileSync(`${folder}/m.safetensors`, Buffer.concat([length, header, bytesOf(values)]));
  execFileSync("dusq", ["compress", "m.safetensors", "--no-trellis"], { cwd: folder });
  execFileSync("dusq", ["decompress", "m.dusq"], { cwd: folder });
  const file = fs.readFileSync(`${folder}/m.restored.safetensors`);
  const expected = file.subarray(8 + header.length);

  const archive = await Archive.open(fs.readFileSync(`${folder}/m.dusq`));
  assert.ok(bytesOf(archive.decode(archive.tensors[0].name)).equals(expected));
  const into = new Float32Array(2500 * columns);
  assert.equal(archive.decode(archive.tensors[0], { rows: [7, 2507], into }), into);
  assert.ok(bytesOf(into).equals(expected.subarray(7 * 4 * columns, 2507 * 4 * columns)));
  const pieces = [];
  archive.restoreTo((piece) => pieces.push(piece));
  assert.ok(pieces.length > 1 && Buffer.concat(pieces).equals(file));
});

test("a mistake is an error of its kind, after which the archive still works", async () => {
  const bytes = kept("folder-lossless");
  await assert.rejects(Archive.open(bytes, { limits: { tensors: 2 } }), { kind: "limit" });
  await assert.rejects(Archive.open(new Response("", { status: 404 })), { kind: "io" });
  await assert.rejects(Archive.open("model.dusq"), { kind: "invalid-argument" });
  const delta = await Archive.open(kept("delta-dual"));
  assert.equal(delta.baseName, "base.dusq");
  assert.throws(() => delta.decode(""), { kind: "base" });

  const [archive, cause] = [await Archive.open(bytes), new Error("full")];
  const fail = () => {
    throw cause;
  };
  const before = archive.decode("a.weight");
  assert.throws(() => archive.decode("absent"), { kind: "not-found" });
  assert.throws(() => archive.restoreTo(fail, "config.json"), { kind: "io", cause });
  assert.throws(() => archive.restoreTo(() => archive.metadata(), "config.json"), { kind: "io" });
  const zipped = await Archive.open(kept("npz-deflated-dual"));
  const mistakes = [
    () => zipped.restore(),
    () => archive.restore(),
    () => archive.decode(delta.tensors[0]),
    () => archive.decode("a.ids", { dtype: "F32" }),
    () => archive.decode("a.weight", { rows: [2, 5] }),
    () => archive.decode("a.weight", { into: new Int32Array(20) }),
  ];
  mistakes.forEach((mistake) => assert.throws(mistake, { kind: "invalid-argument" }));
  assert.deepEqual(archive.decode("a.weight"), before);
});
