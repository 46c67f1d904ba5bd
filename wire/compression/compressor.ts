export interface Compressor {
  compress(data: Buffer): Buffer;
  /**
   * Accepts only what every mainstream consumer can read, and never allocates much more than `bytesMax`. Throws
   * OutputLimitError when that is too little, and any other error for damaged data. The result is good only until the
   * next call.
   */
  decompress(data: Buffer, bytesMax: number): Buffer;
}

/** The data may be sound, but it takes more room or work than the caller allowed. */
export class OutputLimitError extends Error {
  override readonly name = 'OutputLimitError';
}

export function checkOutputSize(sizeBytes: number, bytesMax: number): void {
  if (sizeBytes > bytesMax) throw new OutputLimitError(`the records inflate to more than ${bytesMax} bytes`);
}

/** Each block has a fixed cost, so a flood of tiny ones is a bomb too. Real producers write 32 KiB or more to a block. */
export function checkBlockCount(blockCount: number, bytesMax: number): void {
  const blockCountMax = 16 + Math.floor(bytesMax / 1024);
  if (blockCount > blockCountMax) throw new OutputLimitError(`the records are in more than ${blockCountMax} blocks`);
}

export function refuseTrailingBytes(remainingBytes: number): void {
  if (remainingBytes !== 0) throw new Error(`${remainingBytes} bytes follow the end of the compressed data`);
}

export function joinBlocks(blocks: readonly Buffer[]): Buffer {
  return blocks.length === 1 ? blocks[0]! : Buffer.concat(blocks);
}
