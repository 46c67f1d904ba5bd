import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

type Package = typeof import('@bokuweb/zstd-wasm');

/** The C functions under the package. */
interface Bindings {
  readonly HEAPU8: Uint8Array;
  _malloc(sizeBytes: number): number;
  _free(address: number): void;
  _ZSTD_decompress(to: number, roomBytes: number, from: number, sizeBytes: number): number;
}

export interface ZstdLibrary {
  readonly compress: Package['compress'];
  /** A view that is good until the next call, or zstd's negative error code. */
  readonly decompress: (frame: Buffer, roomBytes: number) => Uint8Array | number;
}

const PACKAGE = '@bokuweb/zstd-wasm';

/**
 * Loads an instance that nobody else can reach. A second `init()` on a shared one swaps its heap under functions still
 * bound to the old one, and a program that embeds the broker may well use this package for its own client.
 */
export async function loadZstdLibrary(): Promise<ZstdLibrary> {
  const require = createRequire(import.meta.url);
  const directory = dirname(require.resolve(PACKAGE));
  const evict = (): NodeJS.Dict<NodeJS.Module> => {
    const entries = Object.entries(require.cache).filter(([path]) => path.startsWith(directory));
    for (const [path] of entries) delete require.cache[path];
    return Object.fromEntries(entries);
  };

  const shared = evict();
  const library = require(PACKAGE) as Package;
  const { Module: bindings } = require(join(directory, 'module.js')) as { Module: Bindings };
  evict();
  Object.assign(require.cache, shared);
  await library.init();
  return { compress: library.compress, decompress: decompressorOver(bindings) };
}

/** The package's own call copies each result out, which under load costs a full garbage collection every 64 MB. */
function decompressorOver(zstd: Bindings): ZstdLibrary['decompress'] {
  let address = 0;
  return (frame, roomBytes) => {
    zstd._free(address);
    address = zstd._malloc(frame.length + roomBytes);
    if (address === 0) throw new Error('there is no memory for the frame');
    const to = address + frame.length;
    zstd.HEAPU8.set(frame, address);
    const result = zstd._ZSTD_decompress(to, roomBytes, address, frame.length);
    return result < 0 ? result : zstd.HEAPU8.subarray(to, to + result);
  };
}
