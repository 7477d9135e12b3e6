import { type Arrays, type Values, arrayOf } from "./arrays.js";
import * as contents from "./contents.js";
import type { StoredFile, Tensor } from "./contents.js";
import { DusqError } from "./error.js";
import { Library } from "./library.js";
import { type Source, bytesOf, reader } from "./source.js";

/** Bounds on what an archive may claim, checked when it is opened. */
export interface Limits {
  /** In all tensors and files; by default, 4 TiB. */
  decodedBytes?: number;
  /** Tensors, headers and side files; by default, 4,194,304. */
  tensors?: number;
  /** By default, 256 MiB. */
  indexBytes?: number;
}

export interface OpenOptions {
  /** The archive of a delta's base, then those of that one's own bases. */
  base?: Source | Source[];
  limits?: Limits;
}

export interface DecodeOptions {
  /** By default its own, but `F32` for the 16-bit floats, with which JavaScript cannot compute. */
  dtype?: string;
  /** The first row, and the one after the last. Only the chunks that hold them are decoded. */
  rows?: readonly [number, number];
  /** An array of exactly the right size, to fill and return. */
  into?: Values;
}

/** A tensor passes through the decoder's memory in pieces of about this size, which stay in the cache. */
const STRIDE_BYTES = 2 << 20;

const invalid = (reason: string) => new DusqError("invalid-argument", reason);
const isCount = (value: number) => Number.isSafeInteger(value) && value >= 0;

/** An open archive. It needs no closing. Decoding blocks, so in a page it suits a worker. */
export class Archive {
  /** In the order of their files. */
  readonly tensors: readonly Tensor[];
  /** If it is a delta, the file name that its base had. */
  readonly baseName: string | undefined;
  readonly #library: Library;
  readonly #handle: number;
  readonly #addresses: Map<Tensor, number>;
  readonly #byAddress: Map<number, Tensor>;
  #files: readonly StoredFile[] | undefined;

  private constructor(library: Library, handle: number) {
    [this.#library, this.#handle] = [library, handle];
    this.#addresses = contents.tensors(library, handle);
    this.#byAddress = new Map(Array.from(this.#addresses, ([tensor, at]) => [at, tensor]));
    this.tensors = [...this.#addresses.keys()];
    const baseName = library.exports.dusq_base_name(handle);
    this.baseName = baseName ? library.string(baseName) : undefined;
  }

  /** Reads and checks the index. */
  static async open(source: Source, { base = [], limits = {} }: OpenOptions = {}): Promise<Archive> {
    const bounds = [limits.decodedBytes, limits.tensors, limits.indexBytes];
    if (!bounds.every((bound) => bound === undefined || (isCount(bound) && bound > 0))) {
      throw invalid("a limit must be a positive integer");
    }
    const chain = Promise.all([source, base].flat().map(reader));
    const [library, readers] = await Promise.all([Library.create(), chain]);
    library.readers.push(...readers);
    const handles = readers.map(({ size }, number) =>
      library.withMemory(40, (at) => {
        bounds.forEach((bound, i) => library.view.setBigUint64(at + 8 * i, BigInt(bound ?? 0), true));
        library.view.setUint8(at + 24, 1); // `one_thread`
        const read = library.exports.dusq_host_reader();
        library.call("open_reader", read, number, BigInt(size), at, at + 32);
        return library.u32(at + 32);
      }),
    );
    const handle = handles.reduceRight((itsBase, delta) => {
      library.call("set_base", delta, itsBase);
      return delta;
    });
    return new Archive(library, handle);
  }

  /** The tensor of that name. `file` is needed only if several files have one. */
  tensor(name: string, file?: string): Tensor {
    const library = this.#library;
    const find = (inFile: number) =>
      library.withString(name, (named) =>
        library.withMemory(4, (out) => {
          library.call("find", this.#handle, inFile, named, out);
          return this.#byAddress.get(library.u32(out))!;
        }),
      );
    return file === undefined ? find(0) : library.withString(file, find);
  }

  /** A tensor's values. A float tensor can be had as `F32`, `F16`, `BF16` or `F64`. */
  decode<D extends keyof Arrays>(tensor: string | Tensor, options: DecodeOptions & { dtype: D }): Arrays[D];
  decode(tensor: string | Tensor, options?: DecodeOptions): Values;
  decode(wanted: string | Tensor, options: DecodeOptions = {}): Values {
    const tensor = typeof wanted === "string" ? this.tensor(wanted) : wanted;
    const [library, address] = [this.#library, this.#addresses.get(tensor)];
    if (address === undefined) throw invalid("it is not a tensor of this archive");
    const dtype = options.dtype ?? (tensor.isFloat && tensor.dtype !== "F64" ? "F32" : tensor.dtype);
    const rows = tensor.shape[0] ?? 1;
    const [first, end] = options.rows ?? [0, rows];
    if (!isCount(first) || !isCount(end) || first > end || end > rows) {
      throw invalid(`rows ${first} to ${end} are not within its ${rows}`);
    }

    const array = arrayOf(dtype);
    const size = tensor.isFloat ? tensor.elements * array.BYTES_PER_ELEMENT : tensor.size;
    const rowSize = size / Math.max(rows, 1);
    const needed = (end - first) * rowSize;
    const values = options.into ?? new array(Math.ceil(needed / array.BYTES_PER_ELEMENT));
    if (!(values instanceof array) || values.byteLength !== needed) {
      throw invalid(`the array must be a ${array.name} of ${needed} bytes`);
    }
    // Eight rows are whole bytes in any dtype.
    const stride = Math.min(end - first, 8 * Math.ceil(STRIDE_BYTES / (8 * rowSize)));
    library.withString(dtype, (named) =>
      library.withMemory(stride * rowSize, (out) => {
        let row = first;
        do {
          const next = Math.min(row + stride, end);
          const len = (next - row) * rowSize;
          library.call("decode_rows", this.#handle, address, BigInt(row), BigInt(next), named, out, len);
          bytesOf(values).set(library.bytes(out, len), (row - first) * rowSize);
          row = next;
        } while (row < end);
      }),
    );
    return values;
  }

  /** The files that can be restored: weights, and side files such as `config.json`. */
  files(): readonly StoredFile[] {
    return (this.#files ??= contents.files(this.#library, this.#handle));
  }

  /** The `__metadata__` of its safetensors files. */
  metadata(): Record<string, string> {
    return contents.metadata(this.#library, this.#handle);
  }

  /** A file's bytes. An archive of one file needs no `path`. */
  restore(path?: string): Uint8Array<ArrayBuffer> {
    const file = this.#file(path);
    const bytes = new Uint8Array(file.size ?? 0);
    let len = 0;
    this.#write(file, (piece) => {
      bytes.set(piece, len);
      len += piece.length;
    });
    return bytes;
  }

  /** Hands a file's bytes to `write`, in order, and never holds all of them. */
  restoreTo(write: (bytes: Uint8Array<ArrayBuffer>) => void, path?: string): void {
    this.#write(this.#file(path), (piece) => write(piece.slice()));
  }

  #file(path?: string): StoredFile {
    const files = this.files().filter((file) => path === undefined || file.path === path);
    if (files.length === 1) return files[0];
    if (path === undefined) throw invalid(`the archive has ${files.length} files, not one`);
    throw new DusqError("not-found", `there is no file ${JSON.stringify(path)}`);
  }

  #write(file: StoredFile, write: (bytes: Uint8Array) => void): void {
    const library = this.#library;
    library.write = write;
    try {
      library.withString(file.path, (path) =>
        library.call("restore", this.#handle, path, library.exports.dusq_host_writer(), 0),
      );
    } finally {
      library.write = () => {};
    }
  }
}
