import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { messages, SEED } from '../testing/arbitraries.js';
import { decodeWhole, encode, versionsOf, type AnyCodec } from '../testing/codecs.js';
import { emitModule } from './emit.js';
import { parseSchema } from './parse.js';

const schemaWith = (fields: string): string =>
  `api Sample key=1 versions=0-3 flexible=2+\nrequest\n${fields}\nresponse\n`;

test('the parts of the language that no API uses yet generate working code', async () => {
  const api = parseSchema(
    schemaWith(`  cursor Cursor nullable default=null
    ratio float64
  plain Plain nullable=1+
    ids []uuid 1-2
  blob bytes 2+ nullable tag=7
  names []string 3 nullable tag=2 default=null`),
    'sample.schema',
  );
  const directory = mkdtempSync(join(tmpdir(), 'quorate-generator-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const file = join(directory, 'sample.ts');
  writeFileSync(file, emitModule(api, fileURLToPath(new URL('..', import.meta.url)).slice(0, -1)));
  const { Sample } = (await import(file)) as { Sample: AnyCodec };

  expect(encode(Sample, 'Request', {}, 0).toString('hex')).toBe('ff');
  expect(encode(Sample, 'Request', { cursor: { ratio: 1 } }, 0).toString('hex')).toBe('013ff0000000000000');
  for (const version of versionsOf(Sample)) {
    fc.assert(
      fc.property(messages(api.request, version), (message) => {
        expect(decodeWhole(Sample, 'Request', encode(Sample, 'Request', message, version), version)).toEqual(message);
      }),
      { seed: SEED },
    );
  }
});

test.each([
  ['  size int33', 'sample.schema:3: unknown type "int33"'],
  ['   size int32', 'indent by 2 spaces'],
  ['  size int32 2-9', 'versions 2-9 are not within 0-3'],
  ['  size int32 nullable', 'int32 cannot be null'],
  ['  size int32 optional', 'unknown option "optional"'],
  ['  size int32 tag=0', 'only be in flexible versions'],
  ['  name string default=null', 'does not suit the type'],
  ['  size int32\n  size int16', 'field size appears twice'],
  ['  a int32 2+ tag=1\n  b int32 2+ tag=1', 'tag 1 appears twice'],
  ['  a Part\n    x int8\n  b Part\n    x int8', 'struct SampleRequestPart appears twice'],
])('%j is refused', (fields, problem) => {
  expect(() => parseSchema(schemaWith(fields), 'sample.schema')).toThrow(problem);
});
