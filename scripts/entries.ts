import manifest from '../package.json' with { type: 'json' };

/** What applications import besides the broker. `quorate/NAME` is src/NAME/index.ts. */
export const CLIENT_ENTRIES = Object.keys(manifest.exports).flatMap((path) => /^\.\/(\w+)$/.exec(path)?.[1] ?? []);
