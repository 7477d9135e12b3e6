import { Tokenizer } from "@huggingface/tokenizers";
import { InferenceSession, Tensor } from "onnxruntime-web";

const MOST_TOKENS = 256;

/** A function from a text to its embedding, of length 1. `read` gives the tokenizer's files. */
export async function embedder(model, read) {
  const json = (name) => JSON.parse(new TextDecoder().decode(read(name)));
  const tokenizer = new Tokenizer(json("tokenizer.json"), json("tokenizer_config.json"));
  const session = await InferenceSession.create(model);
  return async (text) => {
    const ids = tokenizer.encode(text).ids.slice(0, MOST_TOKENS);
    const input = (value) => new Tensor("int64", BigInt64Array.from(ids, value), [1, ids.length]);
    const { last_hidden_state: states } = await session.run({
      input_ids: input(BigInt),
      attention_mask: input(() => 1n),
      token_type_ids: input(() => 0n),
    });
    const sum = new Float64Array(states.dims[2]);
    states.data.forEach((value, at) => (sum[at % sum.length] += value));
    const length = Math.hypot(...sum);
    return sum.map((value) => value / length);
  };
}

export function similarity(a, b) {
  return a.reduce((sum, value, at) => sum + value * b[at], 0);
}
