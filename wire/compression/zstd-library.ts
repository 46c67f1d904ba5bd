import { createRequire } from 'node:module';
import { dirname } from 'node:path';

type ZstdLibrary = typeof import('@bokuweb/zstd-wasm');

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
  const library = require(PACKAGE) as ZstdLibrary;
  evict();
  Object.assign(require.cache, shared);
  await library.init();
  return library;
}
