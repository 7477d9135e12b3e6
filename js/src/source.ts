import { DusqError } from "./error.js";

/** Bytes that are read as they are needed, as from a file that is too large for memory. */
export interface Reader {
  size: number;
  /** Fills all of `out` from `offset`, and does not keep it. */
  read(offset: number, out: Uint8Array): void;
}

/** An archive's bytes. Those in memory are not copied, and must stay as they are. */
export type Source = Uint8Array | ArrayBuffer | Blob | Response | Reader;

export async function reader(source: Source): Promise<Reader> {
  if (typeof source !== "object" || source === null || source instanceof URL) {
    throw new DusqError("invalid-argument", "give an archive's bytes, or `await fetch(url)`");
  }
  if ("read" in source) return source;
  if ("ok" in source && !source.ok) {
    throw new DusqError("io", `${source.url} answered with status ${source.status}`);
  }
  const whole = "arrayBuffer" in source ? await source.arrayBuffer() : source;
  const bytes = ArrayBuffer.isView(whole) ? bytesOf(whole) : new Uint8Array(whole);
  return { size: bytes.length, read: (at, out) => out.set(bytes.subarray(at, at + out.length)) };
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}
