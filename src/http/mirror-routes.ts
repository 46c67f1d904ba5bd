import { z } from 'zod';
import { address } from '../config/address.js';
import { route } from './route.js';

const PEM_LENGTH_MAX = 256 * 1024;

const text = z
  .string()
  .min(1)
  .max(16_384)
  .regex(/^[^\p{Cc}]*$/u, 'expected one line of text');
const pem = z.string().max(PEM_LENGTH_MAX).includes('-----BEGIN ', { error: 'expected PEM' }).optional();
const broker = z.string().transform((given, context) => {
  const parsed = address.parse(given);
  if (parsed !== undefined && parsed.port > 0 && !given.startsWith(':')) return parsed;
  context.addIssue({ code: 'custom', message: 'expected HOST:PORT' });
  return z.NEVER;
});
const source = z.strictObject({
  bootstrap: z.array(broker).min(1).max(32),
  tls: z
    .strictObject({ ca: pem, cert: pem, key: pem })
    .refine(({ cert, key }) => (cert === undefined) === (key === undefined), 'give cert and key together')
    .optional(),
  sasl: z
    .union([
      z.strictObject({
        mechanism: z.enum(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512']),
        username: text,
        password: text,
      }),
      z.strictObject({ mechanism: z.literal('OAUTHBEARER'), token: text }),
      z.strictObject({
        mechanism: z.literal('OAUTHBEARER'),
        tokenUrl: z.url({ protocol: /^https?$/ }).max(2048),
        clientId: text,
        clientSecret: text,
        scope: text.optional(),
      }),
    ])
    .optional(),
});
const terms = z.strictObject({
  source,
  topics: z.string().min(1).max(16_384),
  bytesPerSecond: z.int().min(1024).nullable().optional(),
  acls: z.boolean().optional(),
});
const creation = terms
  .extend({
    name: z.string().regex(/^[a-z0-9][\w.-]{0,62}$/i, "expected 1 to 63 letters, digits, '.', '_' and '-'"),
    reverse: z.boolean().default(false),
    discardDiverged: z.boolean().default(false),
  })
  .refine(({ reverse, discardDiverged }) => reverse || !discardDiverged, 'discardDiverged needs reverse');
const promotion = z.strictObject({
  force: z.boolean().default(false),
  quietMs: z.int().min(100).max(3_600_000).default(5000),
});

const strings = z.array(z.string());
const place = { topic: z.string(), partition: z.int() };
const ranges = z.array(z.object({ ...place, fromOffset: z.int(), endOffset: z.int() }));
const risk = { recordsAtRisk: z.int(), bytesAtRisk: z.int(), secondsAtRisk: z.number() };
const summary = z.object({
  name: z.string(),
  state: z.enum(['copying', 'promoting', 'promoted', 'deleting']),
  from: strings,
  tls: z.boolean(),
  mechanism: z.string().nullable(),
  topics: z.string(),
  topicCount: z.int(),
  bytesPerSecond: z.int().nullable(),
  acls: z.boolean(),
});
const ends = { endOffset: z.int(), sourceEndOffset: z.int().nullable() };
const outcome = z.object({
  atMs: z.number(),
  isSourceFenced: z.boolean(),
  hasFinalOffsets: z.boolean(),
  abortedTransactions: z.int(),
  missingRecords: z.int(),
  secondsAtRisk: z.number(),
  missing: z.array(z.object({ ...place, ...ends })),
  notes: strings,
});
const status = summary.extend({
  healthy: z.boolean(),
  ...risk,
  partitions: z.array(
    z.looseObject({
      topic: z.string(),
      index: z.int(),
      state: z.string(),
      problem: z.string().nullable(),
      ...ends,
      ...risk,
    }),
  ),
  groups: z.object({ copied: z.int(), moved: z.int(), atMs: z.number() }).nullable(),
  problems: strings,
  promotion: z
    .object({
      stage: z.string(),
      isForced: z.boolean(),
      quietMs: z.int(),
      waitingFor: strings,
      outcome: outcome.optional(),
    })
    .nullable(),
  strandedRecords: z.int().nullable(),
  stranded: ranges,
});
const created = summary.extend({ matchedTopics: z.int(), reversed: strings, discarded: ranges });
const findings = z.object({
  topics: z.int(),
  partitions: z.int(),
  groups: z.int(),
  canFence: z.boolean(),
  findings: z.array(z.object({ severity: z.enum(['blocker', 'warning']), subject: z.string(), message: z.string() })),
});
const verification = z.object({
  id: z.string(),
  state: z.enum(['running', 'passed', 'failed']),
  partitions: z.int(),
  partitionsDone: z.int(),
  records: z.int(),
  positions: z.int(),
  movedPositions: z.int(),
  discrepancyCount: z.int(),
  discrepancies: z.array(
    z.object({
      kind: z.enum(['different', 'unverified']),
      topic: z.string().nullable(),
      partition: z.int().nullable(),
      offset: z.int().nullable(),
      group: z.string().nullable(),
      message: z.string(),
    }),
  ),
});

/** All are for operators, since a mirror makes the cluster dial out. */
export const mirrorRoutes = [
  route(
    'POST',
    '/v1/mirrors:check',
    { summary: 'List what a mirror would not carry over', body: terms, reply: findings },
    async ({ services, principal, body }) => (await services.mirrors()).check(principal, body),
  ),
  route(
    'POST',
    '/v1/mirrors',
    { summary: 'Start copying topics from another cluster', body: creation, reply: created, status: 201 },
    async ({ services, principal, body }) => (await services.mirrors()).create(principal, body),
  ),
  route(
    'GET',
    '/v1/mirrors',
    { summary: 'List mirrors', reply: z.object({ mirrors: z.array(summary) }) },
    async ({ services, principal }) => (await services.mirrors()).list(principal),
  ),
  route(
    'GET',
    '/v1/mirrors/:mirror',
    { summary: "Tell a mirror's progress, and what is at risk", reply: status },
    async ({ services, principal, params }) => (await services.mirrors()).status(principal, params.mirror),
  ),
  route(
    'PATCH',
    '/v1/mirrors/:mirror',
    { summary: "Change a mirror's login, pattern or rate", body: terms.partial(), reply: summary },
    async ({ services, principal, params, body }) => (await services.mirrors()).alter(principal, params.mirror, body),
  ),
  route(
    'DELETE',
    '/v1/mirrors/:mirror',
    { summary: 'Delete a mirror', query: z.strictObject({ deleteTopics: z.enum(['true', 'false']).optional() }) },
    async ({ services, principal, params, query }) =>
      (await services.mirrors()).delete(principal, params.mirror, query.deleteTopics === 'true'),
  ),
  route(
    'POST',
    '/v1/mirrors/:mirror/verifications',
    { summary: 'Start comparing a mirror with its source', reply: verification, status: 202 },
    async ({ services, principal, params }) => (await services.mirrors()).startVerification(principal, params.mirror),
  ),
  route(
    'GET',
    '/v1/mirrors/:mirror/verifications/:id',
    { summary: 'Tell what a comparison has found', reply: verification },
    async ({ services, principal, params }) =>
      (await services.mirrors()).verification(principal, params.mirror, params.id),
  ),
  route(
    'PUT',
    '/v1/mirrors/:mirror/promotion',
    { summary: "Start making a mirror's topics writable", body: promotion, reply: status, status: 202 },
    async ({ services, principal, params, body }) => (await services.mirrors()).promote(principal, params.mirror, body),
  ),
  route(
    'DELETE',
    '/v1/mirrors/:mirror/promotion',
    { summary: 'Cancel a promotion that still waits', reply: summary },
    async ({ services, principal, params }) => (await services.mirrors()).cancelPromotion(principal, params.mirror),
  ),
];
