// The C interface, as it looks from outside its WebAssembly memory.

import { DusqError, KINDS } from "./error.js";
import type { Reader } from "./source.js";

type Argument = number | bigint;
type Exports = Record<`dusq_${string}`, (...values: Argument[]) => number> & {
  memory: WebAssembly.Memory;
};

const LOCATION = new URL("./dusq.wasm", import.meta.url);
// A leading byte-order mark is part of a name.
const UTF8 = new TextDecoder("utf-8", { ignoreBOM: true });

let compiled: WebAssembly.Module | undefined;

async function compile(): Promise<WebAssembly.Module> {
  if (LOCATION.protocol === "file:") {
    // Unlike an import, this is left alone by bundlers.
    const files = (globalThis as any).process.getBuiltinModule("node:fs/promises");
    return WebAssembly.compile(await files.readFile(LOCATION));
  }
  return WebAssembly.compileStreaming(fetch(LOCATION));
}

/** Each archive has an instance of its own, whose memory is collected with it. */
export class Library {
  readonly readers: Reader[] = [];
  write: (bytes: Uint8Array) => void = () => {};
  exports!: Exports;
  #thrown: ErrorOptions | undefined;
  #isBusy = false;
  #trap: DusqError | undefined;

  static async create(): Promise<Library> {
    const library = new Library();
    const host = {
      read: (reader: number, offset: bigint, out: number, len: number) =>
        library.#callBack(() => library.readers[reader].read(Number(offset), library.bytes(out, len))),
      write: (_: number, bytes: number, len: number) =>
        library.#callBack(() => library.write(library.bytes(bytes, len))),
    };
    compiled ??= await compile();
    library.exports = (await WebAssembly.instantiate(compiled, { host })).exports as Exports;
    return library;
  }

  /** An exception must not unwind the decoder's stack. */
  #callBack(callback: () => void): number {
    try {
      callback();
      return 0;
    } catch (cause) {
      this.#thrown = { cause };
      return 1;
    }
  }

  /** Calls a function that returns a status. */
  call(name: string, ...values: Argument[]): void {
    if (this.#trap) throw this.#trap;
    if (this.#isBusy) throw new DusqError("invalid-argument", "a callback used its own archive");
    let status;
    try {
      [this.#isBusy, this.#thrown] = [true, undefined];
      status = this.exports[`dusq_${name}`](...values);
    } catch (cause) {
      this.#trap = new DusqError("internal", "the decoder ran out of memory or failed", { cause });
      throw this.#trap;
    } finally {
      this.#isBusy = false;
    }
    if (status === 0) return;
    throw new DusqError(KINDS[status - 1], this.string(this.exports.dusq_error()), this.#thrown);
  }

  /** Runs `work` with the address of `len` bytes. */
  withMemory<T>(len: number, work: (at: number) => T): T {
    const at = len < 2 ** 31 ? this.exports.dusq_allocate(len) >>> 0 : 0;
    if (at === 0) throw new DusqError("limit", `there is no memory for ${len} bytes`);
    try {
      return work(at);
    } finally {
      if (!this.#trap) this.exports.dusq_free(at, len);
    }
  }

  withString<T>(text: string, work: (at: number) => T): T {
    const bytes = new TextEncoder().encode(`${text}\0`);
    return this.withMemory(bytes.length, (at) => {
      this.bytes(at, bytes.length).set(bytes);
      return work(at);
    });
  }

  /** The addresses of the items that a function lists, each of `size` bytes. */
  list(name: string, archive: number, size: number): number[] {
    return this.withMemory(8, (out) => {
      this.call(name, archive, out, out + 4);
      return Array.from({ length: this.u32(out + 4) }, (_, index) => this.u32(out) + index * size);
    });
  }

  /** A view, which ends when the memory grows. */
  bytes(at: number, len: number): Uint8Array {
    return new Uint8Array(this.exports.memory.buffer, at >>> 0, len >>> 0);
  }

  get view(): DataView {
    return new DataView(this.exports.memory.buffer);
  }

  u32(at: number): number {
    return this.view.getUint32(at, true);
  }

  u64(at: number): number {
    return Number(this.view.getBigUint64(at, true));
  }

  /** A `dusq_text`. */
  text(at: number): string {
    return UTF8.decode(this.bytes(this.u32(at), this.u32(at + 4)));
  }

  string(at: number): string {
    const rest = new Uint8Array(this.exports.memory.buffer, at >>> 0);
    return UTF8.decode(rest.subarray(0, rest.indexOf(0)));
  }
}
