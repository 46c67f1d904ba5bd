import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { compileFunction } from 'node:vm';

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
  const entry = createRequire(import.meta.url).resolve(PACKAGE);
  const loaded = new Map<string, { exports: unknown }>();
  const library = loadPrivately(entry, loaded) as Package;
  const { Module: bindings } = loadPrivately(join(dirname(entry), 'module.js'), loaded) as { Module: Bindings };
  await library.init();
  return { compress: library.compress, decompress: decompressorOver(bindings) };
}

/** Goes around Node's loader, whose caches keep traces of an evicted module that break a later import of it. */
function loadPrivately(path: string, loaded: Map<string, { exports: unknown }>): unknown {
  const known = loaded.get(path);
  if (known !== undefined) return known.exports;
  const module = { exports: {} };
  loaded.set(path, module);
  const shared = createRequire(path);
  const require = (name: string): unknown =>
    name.startsWith('.') ? loadPrivately(shared.resolve(name), loaded) : shared(name);
  const scope = { exports: module.exports, require, module, __filename: path, __dirname: dirname(path) };
  compileFunction(readFileSync(path, 'utf8'), Object.keys(scope), { filename: path })(...Object.values(scope));
  return module.exports;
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
