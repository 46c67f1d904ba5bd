// The envelope of every file that is written whole: a four-letter kind, a format version, the body, a checksum.
import { crc32c } from '../../wire/crc.js';
import type { Disk } from '../platform/disk.js';
import { unlessUnreadable } from './block-reader.js';
import { checkFormatVersion, DamageError } from './errors.js';

export interface FileFormat {
  readonly magic: string;
  readonly version: number;
}

const HEADER_BYTES = 8;
const CRC_BYTES = 4;

export function seal(format: FileFormat, body: readonly Buffer[]): Buffer {
  const file = Buffer.concat([Buffer.alloc(HEADER_BYTES), ...body, Buffer.alloc(CRC_BYTES)]);
  file.write(format.magic, 0, 'latin1');
  file.writeUInt32BE(format.version, 4);
  file.writeUInt32BE(crc32c(file.subarray(0, -CRC_BYTES)), file.length - CRC_BYTES);
  return file;
}

/** The body, or undefined if the file is damaged. */
export function unseal(format: FileFormat, file: Buffer, path: string): Buffer | undefined {
  const intact =
    file.length >= HEADER_BYTES + CRC_BYTES &&
    file.toString('latin1', 0, 4) === format.magic &&
    file.readUInt32BE(file.length - CRC_BYTES) === crc32c(file.subarray(0, -CRC_BYTES));
  if (!intact) return undefined;
  checkFormatVersion(path, file.readUInt32BE(4), format.version);
  return file.subarray(HEADER_BYTES, -CRC_BYTES);
}

/** For a file that nothing else can rebuild. Until this resolves, a reader may find the old content or the new. */
export async function writeBothCopies(
  disk: Disk,
  path: string,
  format: FileFormat,
  body: readonly Buffer[],
): Promise<void> {
  const file = seal(format, body);
  for (const copy of copiesOf(path)) await disk.replaceFile(copy, [file]);
}

/** The body of an intact copy, from which a damaged one is restored. Undefined if the file was never written. */
export async function readEitherCopy(disk: Disk, path: string, format: FileFormat): Promise<Buffer | undefined> {
  const paths = copiesOf(path);
  const files = await Promise.all(
    paths.map((copy) => disk.readFile(copy).catch((error: unknown) => unlessUnreadable(error) ?? Buffer.alloc(0))),
  );
  if (files.every((file) => file === undefined)) return undefined;
  const bodies = files.map((file) => file && unseal(format, file, path));
  const intact = bodies.findIndex((body) => body !== undefined);
  if (intact === -1) throw new DamageError(`both copies of the file "${path}" are damaged`);
  // The other may also be merely older, after a crash between the two writes.
  if (files[1 - intact]?.equals(files[intact]!) !== true) await disk.replaceFile(paths[1 - intact]!, [files[intact]!]);
  return bodies[intact];
}

function copiesOf(path: string): string[] {
  return [path, `${path}.copy`];
}
