/** The array that each dtype is decoded into. Any other gives its bytes. */
export interface Arrays {
  F32: Float32Array;
  F64: Float64Array;
  /** Their bits. */
  F16: Uint16Array;
  BF16: Uint16Array;
  I8: Int8Array;
  I16: Int16Array;
  I32: Int32Array;
  I64: BigInt64Array;
  U8: Uint8Array;
  U16: Uint16Array;
  U32: Uint32Array;
  U64: BigUint64Array;
}

export type Values = Arrays[keyof Arrays];

interface Constructor {
  new (length: number): Values;
  BYTES_PER_ELEMENT: number;
  name: string;
}

const ARRAYS: Record<string, Constructor> = {
  F32: Float32Array,
  F64: Float64Array,
  F16: Uint16Array,
  BF16: Uint16Array,
  I8: Int8Array,
  I16: Int16Array,
  I32: Int32Array,
  I64: BigInt64Array,
  U16: Uint16Array,
  U32: Uint32Array,
  U64: BigUint64Array,
};

export function arrayOf(dtype: string): Constructor {
  return ARRAYS[dtype.toUpperCase()] ?? Uint8Array;
}
