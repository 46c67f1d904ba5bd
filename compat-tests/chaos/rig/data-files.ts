// Looks into a node's files, and damages them as a failing disk would: in place, and with no other trace.
import { open, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';

export interface Place {
  path: string;
  position: number;
}

/** Paths in a folder of the data directory, ascending. */
export async function filesIn(dataDir: string, folder: 'journal' | 'segments', suffix = ''): Promise<string[]> {
  const names = (await readdir(join(dataDir, folder))).filter((name) => name.endsWith(suffix));
  return names.sort().map((name) => join(dataDir, folder, name));
}

/** Where the newest file that holds `text` has it. */
export async function findStored(
  dataDir: string,
  folder: 'journal' | 'segments',
  text: Buffer | string,
): Promise<Place | undefined> {
  for (const path of (await filesIn(dataDir, folder)).reverse()) {
    const position = (await readFile(path)).indexOf(text);
    if (position >= 0) return { path, position };
  }
  return undefined;
}

export async function flipBit({ path, position }: Place, bit = 0): Promise<void> {
  const file = await open(path, 'r+');
  try {
    const { buffer } = await file.read(Buffer.alloc(1), 0, 1, position);
    buffer[0]! ^= 1 << bit;
    await file.write(buffer, 0, 1, position);
    await file.sync();
  } finally {
    await file.close();
  }
}
