// What the routes that return messages share.
import { z } from 'zod';
import { MiB } from '../config/quantities.js';
import { Refusal } from '../control/refusal.js';
import type { Services } from '../service/services.js';
import type { WithMessages } from '../service/topic-reads.js';
import type { Principal } from '../tenancy/principal.js';
import { encoding, headers } from './publish-body.js';
import { EncodedJson } from './route.js';

export const REPLY_BYTES_MAX = 8 * MiB;
export const WAIT_MS_MAX = 30_000;

/** Asking for more than a limit gets the limit, as Kafka's clients expect. */
export const readOptions = {
  maxBytes: z
    .int()
    .min(1)
    .default(MiB)
    .transform((bytes) => Math.min(bytes, REPLY_BYTES_MAX))
    .describe(`About the most that the reply takes, up to ${REPLY_BYTES_MAX}. Its first message may be larger.`),
  waitMs: z
    .int()
    .min(0)
    .default(1000)
    .transform((ms) => Math.min(ms, WAIT_MS_MAX))
    .describe(`How long to wait for a first message, up to ${WAIT_MS_MAX}.`),
  encoding: encoding.default('text'),
  headerFormat: z.enum(['object', 'list']).default('object'),
};

export const place = { topic: z.string(), partition: z.int32().min(0) };

export const payloadLink = z.object({ sizeBytes: z.int(), sha256: z.string(), url: z.string(), expiresAt: z.string() });

export const message = z.object({
  ...place,
  offset: z.int(),
  id: z.string(),
  timestamp: z.int(),
  key: z.string().nullable(),
  value: z.string().nullable(),
  payload: payloadLink.optional().describe('Where to get a value of over 256 KiB. `value` is then null.'),
  headers,
  encoding: z
    .literal('base64')
    .optional()
    .describe('Set if it was asked for, or if the message has bytes that are not UTF-8.'),
});

export const notices = {
  skipped: z
    .array(z.object({ ...place, fromOffset: z.int(), toOffset: z.int() }))
    .describe('Offsets that were deleted before they were read.'),
  errors: z.array(z.object({ ...place, code: z.string() })).describe('Partitions that cannot be read just now.'),
};

/** `read` is told how many bytes the tenant's quota allows, and what it gives is charged. */
export async function withMessages<Rest extends object>(
  { quotas }: Services,
  principal: Principal,
  maxBytes: number,
  read: (maxBytes: number) => Promise<(WithMessages<Rest> & Pick<EncodedJson, 'onSent'>) | Refusal>,
): Promise<EncodedJson | Refusal> {
  const outcome = await read(Math.min(maxBytes, quotas.meterOf(principal).portionOf('fetch.bytes')));
  if (outcome instanceof Refusal) return outcome;
  const { rest, messages, onSent } = outcome;
  quotas.meterOf(principal).take(
    'fetch.bytes',
    messages.reduce((sum, { length }) => sum + length, 0),
  );
  const opening = Buffer.from(`${JSON.stringify(rest).slice(0, -1)},"messages":[`);
  return new EncodedJson([opening, ...messages, Buffer.from(']}\n')], onSent);
}
