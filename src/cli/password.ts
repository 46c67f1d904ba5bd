import { SettingError } from '../config/setting-error.js';
import { PASSWORD_BYTES_MAX } from '../tenancy/names.js';

/** Leaves out what `echo` and editors add: a byte order mark, and line ends at the end. Spaces are kept. */
export async function readPassword(
  input: AsyncIterable<Buffer> & { isTTY?: boolean },
  bytesMax = PASSWORD_BYTES_MAX,
): Promise<string> {
  if (input.isTTY) throw new SettingError('a terminal would show the password; pipe it in, or redirect a file');
  let bytes = Buffer.alloc(0);
  for await (const chunk of input) {
    bytes = Buffer.concat([bytes, chunk]);
    // Enough for the longest in UTF-16. The broker checks the password itself.
    if (bytes.length > 4 * bytesMax) throw new SettingError(`a password takes at most ${bytesMax} bytes`);
  }
  // Windows PowerShell writes its files in UTF-16.
  const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/[\r\n]+$/, '');
  } catch {
    throw new SettingError('the password is not text in UTF-8');
  }
}
