import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { isOutOfSpace } from './disk.js';
import { writeWhole } from './node-disk.js';

const BUFFERS = [Buffer.from('ab'), Buffer.from('cde'), Buffer.from('f')];
const PATH = join(tmpdir(), 'never-opened');

test('a write that a quota stops part way fails for lack of space', async () => {
  const quotaError = Object.assign(new Error('unknown error'), { code: 'UNKNOWN', errno: -constants.errno.EDQUOT });
  const writev = vi.fn().mockResolvedValueOnce({ bytesWritten: 3 }).mockRejectedValueOnce(quotaError);
  await expect(writeWhole({ writev }, BUFFERS, 100, PATH)).rejects.toBe(quotaError);
  expect(isOutOfSpace(quotaError)).toBe(true);
  expect(writev).toHaveBeenLastCalledWith([Buffer.from('de'), Buffer.from('f')], 103);
});

test('a write that stopped part way fails even if the rest can then be written', async () => {
  const writev = vi.fn().mockResolvedValue({ bytesWritten: 3 });
  await expect(writeWhole({ writev }, BUFFERS, 0, PATH)).rejects.toThrow('wrote 3 of 6 bytes');
});
