import fc from 'fast-check';
import { expect, test } from 'vitest';
import { printable, table } from './output.js';

test('a table is aligned, and no cell can move the cursor or reorder the line', () => {
  expect(
    table([
      ['NAME', 'ADMIN', 'N'],
      ['a\u001b[2J', true, 0],
      ['\u202eé', false, null],
    ]),
  ).toEqual(['NAME        ADMIN  N', 'a\\u001b[2J  yes    0', '\\u202eé     no     -']);
});

test('JSON that is made printable still says the same', () => {
  const property = fc.property(fc.string({ unit: 'binary' }), (text) => {
    const line = printable(JSON.stringify(`${text}\u009b\u{e0041}`));
    expect(line).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    expect(JSON.parse(line)).toBe(`${text}\u009b\u{e0041}`);
  });
  fc.assert(property, { seed: 6 });
});
