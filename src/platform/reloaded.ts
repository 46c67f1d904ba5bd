import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';

const FILE_BYTES_MAX = 1024 * 1024;

/** Gives the text of one of the files. */
export type Texts = (path: string) => string;

/** A value that is made from files, and made again when they change. A change that does not work leaves it as it was. */
export class Reloaded<Value> {
  /** The files as they were last seen, and as they were last tried. */
  private seen: string;
  private tried: string;

  /** `make` throws if the files are of no use. */
  static async open<Value>(paths: readonly string[], make: (texts: Texts) => Value): Promise<Reloaded<Value>> {
    const { texts, version } = await readAll(paths);
    return new Reloaded(paths, make, make(texts), version);
  }

  private constructor(
    private readonly paths: readonly string[],
    private readonly make: (texts: Texts) => Value,
    public current: Value,
    version: string,
  ) {
    this.seen = this.tried = version;
  }

  /**
   * Says whether the value is new, and throws, once, for files that are of no use. Files count only when two calls in a
   * row find them the same, since a key and its certificate are seldom replaced in the same instant.
   */
  async review(): Promise<boolean> {
    const { texts, version } = await readAll(this.paths);
    const isSettled = version === this.seen;
    this.seen = version;
    if (!isSettled || version === this.tried) return false;
    this.tried = version;
    this.current = this.make(texts);
    return true;
  }
}

/** Polled rather than watched, because Kubernetes replaces a secret by swapping a link further up its path. */
async function readAll(paths: readonly string[]): Promise<{ texts: Texts; version: string }> {
  const outcomes = new Map<string, string | Error>();
  for (const path of paths) outcomes.set(path, await readText(path).catch((error: Error) => error));
  return {
    version: JSON.stringify([...outcomes.values()].map(String)),
    texts(path) {
      const outcome = outcomes.get(path)!;
      if (outcome instanceof Error) throw new Error(`cannot read ${path}: ${outcome.message}`);
      return outcome;
    },
  };
}

async function readText(path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: FILE_BYTES_MAX }));
  if (bytes.length > FILE_BYTES_MAX) throw new Error(`it is larger than ${FILE_BYTES_MAX} bytes`);
  // Unlike toString, this drops a byte order mark.
  return new TextDecoder().decode(bytes);
}
