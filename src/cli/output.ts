export type Cell = string | number | boolean | null | undefined;

/** Control characters, and those that reorder, hide or break text. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Users' text as a terminal may be shown it: on one line, with no escape sequence. */
export function printable(text: string): string {
  return text.replaceAll(UNPRINTABLE, (character) =>
    Array.from({ length: character.length }, (_, at) => character.charCodeAt(at))
      .map((unit) => `\\u${unit.toString(16).padStart(4, '0')}`)
      .join(''),
  );
}

/** Lines with aligned columns. The headings are the first row. */
export function table(rows: readonly (readonly Cell[])[]): string[] {
  const texts = rows.map((row) => row.map(textOf));
  const widths: number[] = [];
  for (const row of texts) for (const [at, text] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, text.length);
  return texts.map((row) =>
    row.map((text, at) => (at === row.length - 1 ? text : text.padEnd(widths[at]!))).join('  '),
  );
}

/** One line for each field of a single thing. */
export function fields(values: Readonly<Record<string, Cell>>): string[] {
  return table(Object.entries(values).map(([name, value]) => [`${name}:`, value]));
}

function textOf(cell: Cell): string {
  if (typeof cell === 'boolean') return cell ? 'yes' : 'no';
  return printable(String(cell ?? '')) || '-';
}

/** Resolves once the text has left, so that the process may exit. A reader that has gone, such as `head`, is no error. */
export async function printLines(lines: readonly string[]): Promise<void> {
  await print(lines.map((line) => `${printable(line)}\n`).join(''));
}

/** Writes it as it is, and says whether the reader is still there. */
export function print(output: string | Buffer): Promise<boolean> {
  return new Promise((resolve, reject) => {
    if (process.stdout.listenerCount('error', ignore) === 0) process.stdout.on('error', ignore);
    process.stdout.write(output, (error) =>
      error && (error as NodeJS.ErrnoException).code !== 'EPIPE' ? reject(error) : resolve(!error),
    );
  });
}

/** The callback of the write hears of it too. */
function ignore(): void {}
