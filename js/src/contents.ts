// What an archive lists, read from the structures of `dusq.h`.

import type { Library } from "./library.js";

export interface Tensor {
  /** Untrusted text, which another file's tensor may share. */
  readonly name: string;
  /** The path of its file. */
  readonly file: string;
  /** As safetensors names it: `F32`, `BF16`, `I64` and so on. */
  readonly dtype: string;
  /** Values are in row-major order, and a row is one index of the first dimension. */
  readonly shape: readonly number[];
  readonly elements: number;
  /** In bytes, in its own dtype. */
  readonly size: number;
  /** Whether it can be decoded as any of `F32`, `F16`, `BF16` and `F64`. */
  readonly isFloat: boolean;
  /** Whether it is the transpose of a NumPy array that was saved in Fortran order. */
  readonly isTransposed: boolean;
}

export interface StoredFile {
  /** Relative, and checked to stay inside any folder that it is joined to. */
  readonly path: string;
  /** In bytes. An `.npz` that would have to be zipped anew has none, and cannot be restored. */
  readonly size?: number;
}

/** Each with its address. */
export function tensors(library: Library, archive: number): Map<Tensor, number> {
  const tensor = (at: number): Tensor => ({
    name: library.text(at),
    file: library.text(at + 8),
    dtype: library.string(library.u32(at + 16)),
    shape: Array.from({ length: library.u32(at + 24) }, (_, axis) =>
      library.u64(library.u32(at + 20) + 8 * axis),
    ),
    elements: library.u64(at + 32),
    size: library.u64(at + 40),
    isFloat: library.view.getUint8(at + 48) !== 0,
    isTransposed: library.view.getUint8(at + 49) !== 0,
  });
  return new Map(library.list("tensors", archive, 56).map((at) => [tensor(at), at]));
}

export function files(library: Library, archive: number): StoredFile[] {
  return library.list("files", archive, 16).map((at) => {
    const size = library.u64(at + 8);
    return { path: library.text(at), size: size < 2 ** 64 ? size : undefined };
  });
}

export function metadata(library: Library, archive: number): Record<string, string> {
  const notes = library.list("metadata", archive, 16);
  return Object.fromEntries(notes.map((at) => [library.text(at), library.text(at + 8)]));
}
