import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import { ORDERS } from '../coordinator/retries/records.js';
import type { Filter } from '../service/retries/dead-letters.js';
import { encodedRecord, offset, place } from './retry-routes.js';
import { listed, route } from './route.js';

const OFFSETS_MAX = 10_000;
const PAGE_MAX = 1000;

const count = z
  .string()
  .regex(/^\d{1,15}$/, 'expected a whole number')
  .transform(Number);
const narrowing = {
  topic: place.topic.optional(),
  key: z.string().max(65_536).optional(),
  errorClass: z.string().max(1000).optional(),
};
const filter = {
  ...narrowing,
  partition: place.partition.optional(),
  offsets: z.array(offset).min(1).max(OFFSETS_MAX).optional(),
  retrying: z.boolean().optional(),
  dryRun: z.boolean().default(false),
};
const rate = z.int().min(1).optional();
const time = z.iso.datetime();

const letter = z.object({
  ...place,
  offset,
  id: z.string().nullable(),
  key: z.base64().nullable(),
  status: z.enum(['waiting', 'retrying', 'dead']),
  paused: z.enum(ORDERS),
  othersWaiting: z.int(),
  attempts: z.int(),
  errorClass: z.string().nullable(),
  firstSeenAt: time,
  failedAt: time.nullable(),
  retryAt: time.nullable(),
});
const extent = z.object({
  dryRun: z.boolean(),
  total: z.int(),
  partitions: z.array(z.object({ ...place, count: z.int(), firstOffset: offset, lastOffset: offset })),
});
const redrive = z.object({
  id: z.string(),
  state: z.enum(['running', 'paused', 'cancelled', 'done']),
  shadow: z.string().nullable(),
  rate: z.int(),
  partitionRate: z.int(),
  startedAt: time,
  total: z.int(),
  done: z.int(),
  error: z.string().nullable(),
});
const summary = z.object({
  tenant: z.string(),
  group: z.string(),
  topic: z.string(),
  deadLetters: z.int(),
  retrying: z.int(),
  waiting: z.int(),
  waitingBytes: z.int(),
  pausedKeys: z.int(),
  pausedPartitions: z.int(),
});

const callers = 'anyone';
const AMBIGUOUS = 'a partition needs its topic, and offsets need both';

function isUnambiguous({ topic, partition, offsets }: Filter): boolean {
  return (partition === undefined || topic !== undefined) && (offsets === undefined || partition !== undefined);
}

export const deadLetterRoutes = [
  route(
    'GET',
    '/v1/dead-letters',
    { summary: 'Count what waits, by group and topic', callers, reply: z.object({ groups: z.array(summary) }) },
    async ({ services, principal }) => listed('groups', await services.failures.deadLetters.summarize(principal)),
  ),
  route(
    'GET',
    '/v1/groups/:group/dead-letters',
    {
      summary: "List a group's dead letters",
      callers,
      query: z
        .strictObject({
          ...narrowing,
          partition: count.optional(),
          retrying: z.stringbool().optional(),
          limit: count.pipe(z.int().min(1).max(PAGE_MAX)).default(100),
          after: z
            .string()
            .regex(/^[\w.-]+:\d+:\d+$/, 'expected the `next` of an earlier page')
            .optional(),
        })
        .refine(isUnambiguous, AMBIGUOUS),
      reply: z.object({ deadLetters: z.array(letter), total: z.int(), next: z.string().nullable() }),
    },
    ({ services, principal, params, query }) => services.failures.deadLetters.list(principal, params.group, query),
  ),
  route(
    'GET',
    '/v1/groups/:group/dead-letters/:topic/:partition/:offset',
    {
      summary: 'Show a waiting record with its body and its attempts',
      callers,
      reply: z.object({
        ...encodedRecord,
        ...letter.shape,
        history: z.array(z.object({ at: time, errorClass: z.string(), error: z.string() })),
      }),
    },
    ({ services, principal, params }) => {
      const numbers = z.object({ partition: count, offset: count }).safeParse(params);
      if (!numbers.success)
        return new Refusal(ErrorCode.InvalidRequest, 'The partition and the offset are whole numbers.');
      return services.failures.deadLetters.show(principal, params.group, { topic: params.topic, ...numbers.data });
    },
  ),
  route(
    'POST',
    '/v1/groups/:group/dead-letters:skip',
    {
      summary: 'Give dead letters up, and release what waits behind them',
      callers,
      body: z
        .strictObject({ ...filter, all: z.boolean().default(false) })
        .refine(isUnambiguous, AMBIGUOUS)
        .refine(
          (body) => body.all || body.dryRun || (body.offsets ?? body.key ?? body.errorClass) !== undefined,
          'give offsets, a key or an errorClass, or else all',
        ),
      reply: extent.extend({ skipped: z.int() }),
    },
    ({ services, principal, params, body: { all: _all, ...body } }) =>
      services.failures.deadLetters.skip(principal, params.group, body),
  ),
  route(
    'POST',
    '/v1/groups/:group/dead-letters:redrive',
    {
      summary: 'Start delivering dead letters again, or copying them to a shadow topic',
      callers,
      body: z
        .strictObject({
          ...filter,
          id: z
            .string()
            .regex(/^\w[\w.-]{0,63}$/, 'expected up to 64 letters, digits, "_", "." and "-"')
            .optional(),
          shadow: place.topic.optional(),
          rate,
          partitionRate: rate,
        })
        .refine(isUnambiguous, AMBIGUOUS),
      reply: z.union([redrive, extent]),
    },
    ({ services, principal, params, body }) =>
      services.failures.redrives.start(principal, params.group, { ...body, id: body.id ?? randomUUID() }),
  ),
  route(
    'GET',
    '/v1/groups/:group/redrives',
    { summary: "List a group's redrives", callers, reply: z.object({ redrives: z.array(redrive) }) },
    ({ services, principal, params }) => services.failures.redrives.list(principal, params.group, {}),
  ),
  route(
    'GET',
    '/v1/groups/:group/redrives/:id',
    { summary: 'Show how far a redrive is', callers, reply: redrive },
    async ({ services, principal, params }) => {
      const found = await services.failures.redrives.list(principal, params.group, { id: params.id });
      return found instanceof Refusal ? found : found.redrives[0];
    },
  ),
  route(
    'PATCH',
    '/v1/groups/:group/redrives/:id',
    {
      summary: 'Pause, resume or cancel a redrive',
      callers,
      body: z.strictObject({ state: z.enum(['running', 'paused', 'cancelled']) }),
      reply: redrive,
    },
    ({ services, principal, params, body }) =>
      services.failures.redrives.change(principal, params.group, { id: params.id, ...body }),
  ),
];
