/**
 * Whether any of four bytes is a quote, a backslash or a control character, which are what a JSON string cannot hold as
 * they are. Each subtraction borrows into a byte's top bit only if that byte, or one below it, is such a one.
 */
export function hasJsonSpecial(word: number): boolean {
  const borrows = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
  return (borrows & ~word & 0x80808080) !== 0;
}
