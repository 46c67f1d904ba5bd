import { crc32c as hardwareCrc32c } from '@node-rs/crc32';

/** CRC-32C, unsigned. Pass an earlier result as `previous` to continue it over more bytes. */
export function crc32c(bytes: Uint8Array, previous?: number): number {
  return hardwareCrc32c(bytes, previous);
}
