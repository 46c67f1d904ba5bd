// librdkafka and franz-go write one raw snappy block. Java writes xerial's framing: a header, then sized blocks.
import { compressSync, uncompressSync } from 'snappy';
import { Reader } from '../reader.js';
import { checkBlockCount, checkOutputSize, joinBlocks, type Compressor } from './compressor.js';

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');

export const snappy: Compressor = {
  compress: (data) => compressSync(data),

  decompress(data, bytesMax) {
    const isXerial = XERIAL_MAGIC.equals(data.subarray(0, XERIAL_MAGIC.length));
    const blocks = isXerial ? splitXerial(data, bytesMax) : [data];
    let sizeBytes = 0;
    for (const block of blocks) {
      // The library holds a block to the size it starts with.
      const declaredBytes = new Reader(block).uvarint();
      if (declaredBytes === 0) throw new Error('a block is empty');
      sizeBytes += declaredBytes;
    }
    checkOutputSize(sizeBytes, bytesMax);
    // Without the copy, the output is native memory that a busy thread frees far too late.
    return joinBlocks(blocks.map((block) => uncompressSync(block, { copyOutputData: true }) as Buffer));
  },
};

function splitXerial(data: Buffer, bytesMax: number): Buffer[] {
  const reader = new Reader(data, XERIAL_MAGIC.length);
  const version = reader.int32();
  if (version < 1) throw new Error(`xerial framing has no version ${version}`);
  reader.skip(4); // The oldest version that could read this.
  const blocks: Buffer[] = [];
  while (reader.remaining > 0) checkBlockCount(blocks.push(reader.bytes(false)), bytesMax);
  return blocks;
}
