// Each library is loaded at its first use, so that start-up pays for none of them.
import { Compression } from '../batch.js';
import type { Compressor } from './compressor.js';

const LOADERS = new Map<number, () => Promise<Compressor>>([
  [Compression.Gzip, async () => (await import('./gzip.js')).gzip],
  [Compression.Snappy, async () => (await import('./snappy.js')).snappy],
  [Compression.Lz4, async () => (await import('./lz4.js')).lz4],
  [Compression.Zstd, async () => (await import('./zstd.js')).zstd],
]);

const loaded = new Map<number, Compressor>();

export async function loadCodec(compression: number): Promise<void> {
  const load = LOADERS.get(compression);
  if (load === undefined) throw new RangeError(`there is no compression codec ${compression}`);
  loaded.set(compression, await load());
}

export async function loadCodecs(): Promise<void> {
  await Promise.all([...LOADERS.keys()].map(loadCodec));
}

export function isCodecLoaded(compression: number): boolean {
  return loaded.has(compression);
}

export function compressorFor(compression: number): Compressor {
  const compressor = loaded.get(compression);
  if (compressor === undefined) throw new Error(`compression codec ${compression} is not loaded: await loadCodecs()`);
  return compressor;
}
