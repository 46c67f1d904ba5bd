// From a request's JSON to record batches, and from those to a reply's JSON.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkBatch } from '../../wire/batch-check.js';
import { stampBatch } from '../../wire/batch.js';
import { decodeBatch, encodeBatch } from '../../wire/records.js';
import { Refusal } from '../control/refusal.js';
import { type Presentation, writeMessages } from '../service/deliveries/message-writer.js';
import { Supply } from '../service/deliveries/supply.js';
import { pack } from '../service/publish/batching.js';
import type { Work } from '../service/slices.js';
import { MESSAGES_MAX, publishBody, readPublication } from './publish-body.js';

const RULES = {
  batchBytesMax: Infinity,
  uncompressedBytesMax: Infinity,
  timestampMinMs: -Infinity,
  timestampMaxMs: Infinity,
  allowZstd: true,
  requireKeys: false,
};

function finish<Result>(work: Work<Result>): Result {
  for (let step = work.next(); ; step = work.next()) if (step.done) return step.value;
}

/** With their offsets. */
function batchesOf(body: string, batchBytesMax = Infinity): Buffer[] {
  const publication = finish(readPublication(Buffer.from(body)));
  if (publication instanceof Refusal) throw new Error(publication.message);
  const members = Array.from({ length: publication.count }, (_, member) => member);
  const packed = finish(pack(publication, [{ index: 0, members }], { batchBytesMax, nowMs: 5, numbers: undefined }));
  return packed.map(({ batch, members: [first, second] }) => {
    expect(checkBatch(batch, RULES)).toBeUndefined();
    if (second !== undefined) expect(batch.length).toBeLessThanOrEqual(batchBytesMax);
    stampBatch(batch, 0, first!, 0);
    return batch;
  });
}

async function messagesOf(batches: Buffer[], count: number, presentation: Partial<Presentation>, maxBytes = Infinity) {
  const supply = new Supply(Buffer.concat(batches), 0, count);
  const messages: unknown[] = [];
  while (!supply.isEmpty) {
    const passages = [{ topicName: 't', index: 0, runs: (await supply.take(maxBytes, 0, true)).runs }];
    const chunks = finish(
      writeMessages(passages, { encoding: 'text', headerFormat: 'object', ...presentation }, 1, () =>
        expect.unreachable(),
      ),
    );
    messages.push(
      ...(JSON.parse(`[${new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks))}]`) as unknown[]),
    );
  }
  return messages;
}

const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii', size: '+1' }));
const base64 = fc.uint8Array({ size: '+1' }).map((bytes) => Buffer.from(bytes).toString('base64'));

function listOf(content: fc.Arbitrary<string>) {
  const value = fc.option(content);
  const headers = fc.array(fc.record({ key: fc.oneof(fc.constantFrom('a', 'b'), text), value }), { maxLength: 12 });
  const id = fc.option(text.filter((each) => each !== ''));
  return fc.array(fc.record({ key: value, value, headers, id, timestamp: fc.integer({ min: 0, max: 2 ** 51 }) }));
}

/** As encoders do that write only ASCII. */
function escaped(json: string): string {
  return json.replaceAll(/[^\0-~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

test.each([
  ['text', text],
  ['base64', base64],
] as const)(
  'messages in %s come back as they were sent, however they are cut into batches and replies',
  async (encoding, content) => {
    const sizes = fc.integer({ min: 1, max: 2000 });
    const property = fc.asyncProperty(
      listOf(content),
      fc.boolean(),
      sizes,
      sizes,
      async (messages, isAscii, batchBytes, replyBytes) => {
        const json = JSON.stringify(publishBody.parse({ messages, encoding }), null, isAscii ? 1 : 0);
        const batches = batchesOf(isAscii ? escaped(json) : json, batchBytes);
        const records = (await Promise.all(batches.map(decodeBatch))).flat();
        const bytesOf = (value: string | null) =>
          value === null ? null : Buffer.from(value, encoding === 'text' ? 'utf8' : 'base64');
        expect(records.map(({ key, value }) => [key, value])).toEqual(
          messages.map(({ key, value }) => [bytesOf(key), bytesOf(value)]),
        );
        expect(await messagesOf(batches, messages.length, { encoding, headerFormat: 'list' }, replyBytes)).toEqual(
          messages.map(({ id, ...rest }, offset) => ({
            ...rest,
            ...(encoding === 'base64' && { encoding }),
            topic: 't',
            partition: 0,
            offset,
            id: id ?? `t:0:${offset}`,
          })),
        );
      },
    );
    await fc.assert(property, { seed: 2, numRuns: 150 });
  },
);

test('whatever is done to a body, it is taken only if it is JSON that fits the schema', () => {
  const whole = String.raw`{"messages":[{"key":"a\n\u00e9","value":null,"headers":{"h":["1",null]},"partition":10},{"value":"b"}],"producerId":7,"sequence":0}`;
  const edit = fc.tuple(
    fc.nat(whole.length),
    fc.nat(2),
    fc.constantFrom('', ...String.raw`{ } [ ] , : " \ 0 - . e u null`.split(' '), '\n'),
  );
  const property = fc.property(edit, ([at, dropped, added]) => {
    const body = whole.slice(0, at) + added + whole.slice(at + dropped);
    if (!(finish(readPublication(Buffer.from(body))) instanceof Refusal)) publishBody.parse(JSON.parse(body));
  });
  fc.assert(property, { seed: 3, numRuns: 5000 });
});

test.each([
  [
    String.raw`{"messages":[{"value":"ok"},{"value":"\ud83d"}]}`,
    'body.messages.1.value: the text has half of a surrogate',
  ],
  [String.raw`{"messages":[{"value":"\ude00\ud83d"}]}`, 'surrogate'],
  ['{"messages":[{"key":"a"}]}', 'body.messages.0: value is missing'],
  ['{"messages":[{"value":{"a":1}}]}', 'body.messages.0.value: expected a string or null'],
  ['{"messages":[{"value":"a","value":"b"}]}', 'value is given twice'],
  ['{"messages":[{"valeu":"a"}]}', 'unknown field "valeu"'],
  ['{"messages":[{"value":"a b="}],"encoding":"base64"}', 'body.messages.0.value: not base64'],
  ['{"messages":[{"value":"abcde","encoding":"base64"}]}', 'not base64'],
  ['{"messages":[{"value":"a","timestamp":1.5}]}', 'whole number'],
  ['{"messages":[],"sequence":1}', 'go together'],
  ['{}', 'messages is missing'],
  [Buffer.from('{"messages":[{"value":"é"}]}', 'latin1'), 'UTF-8'],
  [
    JSON.stringify({ messages: Array.from({ length: MESSAGES_MAX + 1 }, () => ({ value: '' })) }),
    'at most 100000 messages',
  ],
])('a bad body is refused, and its fault named (%#)', (body, fault) => {
  expect(finish(readPublication(Buffer.from(body)))).toMatchObject({ message: expect.stringContaining(fault) });
});

test('repeated headers become lists, and bytes that are not text turn their message into base64', async () => {
  const headers = { a: ['1', null], b: '2' };
  expect(await messagesOf(batchesOf(JSON.stringify({ messages: [{ value: '', headers }] })), 1, {})).toMatchObject([
    { headers },
  ]);
  // Longer than a chunk of the reply, so that the attempt at text has to be taken back across chunks.
  const value = Buffer.concat([Buffer.alloc(600_000, '"'), Buffer.of(0xff)]);
  const binary = [{ key: 'message-id', value: Buffer.of(0xc3) }];
  const records = [
    { key: Buffer.from('k'), value, timestampMs: -1 },
    { key: null, value: Buffer.from('é'), timestampMs: 0 },
    { key: null, value: null, headers: binary, timestampMs: 0 },
  ];
  const common = { topic: 't', partition: 0, timestamp: 0, key: null, headers: {} };
  expect(await messagesOf([encodeBatch(records)], 3, {})).toEqual([
    {
      ...common,
      offset: 0,
      id: 't:0:0',
      timestamp: -1,
      key: 'aw==',
      value: value.toString('base64'),
      encoding: 'base64',
    },
    { ...common, offset: 1, id: 't:0:1', value: 'é' },
    { ...common, offset: 2, id: 't:0:2', value: null, headers: { 'message-id': 'ww==' }, encoding: 'base64' },
  ]);
});
