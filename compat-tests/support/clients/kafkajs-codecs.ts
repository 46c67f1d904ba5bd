// Stock kafkajs has only gzip. These plug in the other codecs as its users do, from libraries and not from wire/.
import * as zstd from '@bokuweb/zstd-wasm';
import kafkajs from 'kafkajs';
import { compressFrame, decompressFrame } from 'lz4-napi';
import * as snappy from 'snappy';

type Transform = (bytes: Buffer) => Promise<Buffer | Uint8Array | string> | Uint8Array;

function codec(pack: Transform, unpack: Transform) {
  return () => ({
    compress: async (encoder: { buffer: Buffer }) => Buffer.from(await pack(encoder.buffer)),
    decompress: async (bytes: Buffer) => Buffer.from(await unpack(bytes)),
  });
}

export async function registerKafkajsCodecs(): Promise<void> {
  const { CompressionCodecs, CompressionTypes } = kafkajs;
  await zstd.init();
  CompressionCodecs[CompressionTypes.Snappy] = codec(snappy.compress, snappy.uncompress);
  CompressionCodecs[CompressionTypes.LZ4] = codec(compressFrame, decompressFrame);
  CompressionCodecs[CompressionTypes.ZSTD] = codec(
    (bytes) => zstd.compress(bytes, 3),
    (bytes) => zstd.decompress(bytes, { defaultHeapSize: 4 << 20 }),
  );
}
