// Compiles the C interface to WebAssembly, as dist/dusq.wasm.

import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";

const TARGET = "wasm32-unknown-unknown";
const folder = `${import.meta.dirname}/../target/cross`;
const options = ["--locked", "--package", "dusq-c", "--lib", "--crate-type", "cdylib", "--profile", "wasm"];
execFileSync(process.env.CARGO ?? "cargo", ["rustc", ...options, "--target", TARGET, "--target-dir", folder], {
  cwd: import.meta.dirname,
  env: { ...process.env, CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS: "-C target-feature=+simd128" },
  stdio: ["ignore", process.stderr, process.stderr],
});
copyFileSync(`${folder}/${TARGET}/wasm/dusq.wasm`, `${import.meta.dirname}/dist/dusq.wasm`);
