export { Archive, type DecodeOptions, type Limits, type OpenOptions } from "./archive.js";
export type { Arrays, Values } from "./arrays.js";
export type { StoredFile, Tensor } from "./contents.js";
export { DusqError } from "./error.js";
export type { Reader, Source } from "./source.js";
