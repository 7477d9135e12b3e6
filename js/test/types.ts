// Only compiled, against the installed package: its declarations must resolve, and be precise.

import { Archive, type Tensor } from "dusq";

const archive = await Archive.open(await fetch("model.dusq"), { limits: { decodedBytes: 1e9 } });
const tensor: Tensor = archive.tensor("weight");
export const floats: Float32Array = archive.decode(tensor, { dtype: "F32", rows: [0, 1] });
// @ts-expect-error: the dtype decides the array.
export const wrong: Float32Array = archive.decode(tensor, { dtype: "I64" });
