import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { INTENDED } from './intended.js';

const PAGE = fileURLToPath(new URL('../../../docs/compatibility.md', import.meta.url));
const TABLE = /(?<=\n### In replies\n[^|]*)(\|.*\n)+/;

test('docs/compatibility.md lists the intended differences; --update rewrites its table', async () => {
  const rows = [
    ['Where', 'Quorate', 'Why'],
    ['---', '---', '---'],
    ...INTENDED.map(({ where, quorate, why }) => [where, quorate, why]),
  ];
  const table = rows.map((cells) => `| ${cells.join(' | ')} |\n`).join('');
  const page = readFileSync(PAGE, 'utf8');

  expect(page).toMatch(TABLE);
  await expect(page.replace(TABLE, () => table)).toMatchFileSnapshot(PAGE);
});
