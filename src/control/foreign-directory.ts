import { readdir } from 'node:fs/promises';

/**
 * What a first start that was cut short can leave, what file systems and desktops add by themselves, and the folder that
 * `npm run cluster` keeps in ./data.
 */
const HARMLESS = /^(?:\.|lost\+found$|cluster$|(?:lock|admin\.token|journal|segments|metadata|checkpoint|identity)\b)/;
const NAMES_SHOWN_MAX = 3;

/** A mistyped path, or Kafka's own directory, must not quietly become an empty broker. */
export async function refuseForeignDirectory(path: string): Promise<void> {
  // A directory that is missing will be created, and one that cannot be read is reported when it is locked.
  const names = await readdir(path).catch((): string[] => []);
  const foreign = names.filter((name) => !HARMLESS.test(name));
  if (foreign.length === 0 || names.some((name) => name.startsWith('identity') || name === 'checkpoint')) return;
  const examples = foreign.slice(0, NAMES_SHOWN_MAX).map((name) => JSON.stringify(name));
  throw new Error(
    `${path} is not a Quorate data directory, and holds ${examples.join(', ')}; choose an empty one with --data-dir`,
  );
}
