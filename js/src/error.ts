/** In the order of `dusq_status`, from 1. */
export const KINDS = [
  "io",
  "damaged",
  "unsupported",
  "limit",
  "base",
  "not-found",
  "overflow",
  "invalid-argument",
  "internal",
] as const;

/** Why a call failed. If a callback threw, that is its `cause`. */
export class DusqError extends Error {
  override readonly name = "DusqError";

  constructor(
    readonly kind: (typeof KINDS)[number],
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
