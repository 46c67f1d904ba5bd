/** Below this, copying bytes into a message costs less than sending them as a piece of their own. */
export const LOAN_BYTES_MIN = 16 * 1024;

/** Bytes that belong in a message, but were left where they lie. */
export interface Loan {
  /** Where they go in the message's own memory. */
  readonly at: number;
  readonly bytes: Buffer;
}

export const NO_LOANS: readonly Loan[] = [];

/** The whole message, in order. */
export function piecesOf(message: Buffer, loans: readonly Loan[]): Buffer[] {
  const pieces: Buffer[] = [];
  let start = 0;
  for (const { at, bytes } of loans) {
    if (at > start) pieces.push(message.subarray(start, at));
    pieces.push(bytes);
    start = at;
  }
  if (start < message.length) pieces.push(start === 0 ? message : message.subarray(start));
  return pieces;
}

export function lentBytes(loans: readonly Loan[]): number {
  let total = 0;
  for (const { bytes } of loans) total += bytes.length;
  return total;
}

/** How much of the chunks a message must hold itself. */
export function copiedBytes(chunks: readonly Buffer[]): number {
  let total = 0;
  for (const { length } of chunks) if (length < LOAN_BYTES_MIN) total += length;
  return total;
}
