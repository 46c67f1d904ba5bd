// The envelope of every file that is written whole: a four-letter kind, a format version, the body, a checksum.
import { crc32c } from '../../wire/crc.js';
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

export function unseal(format: FileFormat, file: Buffer, path: string): Buffer {
  const intact =
    file.length >= HEADER_BYTES + CRC_BYTES &&
    file.toString('latin1', 0, 4) === format.magic &&
    file.readUInt32BE(file.length - CRC_BYTES) === crc32c(file.subarray(0, -CRC_BYTES));
  if (!intact) throw new DamageError(`${path} fails its checksum`);
  checkFormatVersion(path, file.readUInt32BE(4), format.version);
  return file.subarray(HEADER_BYTES, -CRC_BYTES);
}
