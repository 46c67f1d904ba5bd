// The journal cannot show by itself that its end has been cut off, so how far it was durable is also kept beside it.
import type { Disk } from '../platform/disk.js';
import { unlessUnreadable } from './block-reader.js';
import { seal, unseal } from './sealed-file.js';

const PATH = 'journal-end';
const FORMAT = { magic: 'QEND', version: 1 };

export function writeDurableMark(disk: Disk, position: number): Promise<void> {
  const body = Buffer.alloc(8);
  body.writeDoubleBE(position);
  return disk.replaceFile(PATH, [seal(FORMAT, [body])]);
}

/** A mark that is missing or damaged claims nothing. */
export async function readDurableMark(disk: Disk): Promise<number> {
  const file = await disk.readFile(PATH).catch(unlessUnreadable);
  return (file && unseal(FORMAT, file, PATH)?.readDoubleBE()) ?? 0;
}
