import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { readPassword } from './password.js';

const read = (bytes: Buffer) => readPassword(Readable.from(Array.from(bytes, (byte) => Buffer.of(byte))));

test.each(['%', '%\n', '%\r\n', '%\n\n', '\ufeff%', '\ufeff%\r\n'])('%j gives the password alone', async (form) => {
  expect(await read(Buffer.from(form.replace('%', ' pä ss ')))).toBe(' pä ss ');
});

test('a file from Windows PowerShell is read as UTF-16', async () => {
  expect(await read(Buffer.from('\ufeffpäss\r\n', 'utf16le'))).toBe('päss');
});

test('what cannot be a password is refused', async () => {
  await expect(read(Buffer.from('päss', 'latin1'))).rejects.toThrow('UTF-8');
  await expect(read(Buffer.alloc(5000, 'a'))).rejects.toThrow('at most 1024 bytes');
  await expect(readPassword(Object.assign(Readable.from([]), { isTTY: true }))).rejects.toThrow('terminal');
});
