import { z } from 'zod';
import { listed, route } from './route.js';

/** The latest time that a Date can hold. */
const TIME_MS_MAX = 8.64e15;

const time = z.union([z.int().min(0).max(TIME_MS_MAX), z.iso.datetime({ offset: true })], {
  error: 'expected milliseconds since 1970, or a time with its zone such as 2026-05-01T12:00:00Z',
});
const reset = z
  .strictObject({
    topic: z.string(),
    offset: z
      .union([z.int().min(0), z.enum(['earliest', 'latest'])], { error: 'expected an offset, "earliest" or "latest"' })
      .optional(),
    timestamp: time.optional(),
    partition: z.int32().min(0).optional(),
    partitions: z.array(z.int32().min(0)).min(1).optional(),
    dryRun: z.boolean().default(false),
  })
  .refine((body) => (body.offset === undefined) !== (body.timestamp === undefined), 'give either offset or timestamp')
  .refine(
    (body) => body.partition === undefined || body.partitions === undefined,
    'give partition or partitions, not both',
  );

const place = { topic: z.string(), partition: z.int() };
const positions = z.object({
  dryRun: z.boolean(),
  fencedMembers: z.int(),
  offsets: z.array(z.object({ ...place, offset: z.int(), previousOffset: z.int().nullable(), endOffset: z.int() })),
});
const group = z.object({ groupId: z.string(), state: z.string(), memberCount: z.int() });
const groups = z.object({ groups: z.array(group.extend({ type: z.enum(['classic', 'consumer']) })) });
const lag = z.object({
  records: z.int(),
  bytes: z.int(),
  ageSeconds: z.number().nullable(),
  catchUpSeconds: z.union([z.number(), z.string()]).nullable(),
  missedRecords: z.int(),
  isEstimate: z.boolean(),
});
const groupLag = group.extend({
  partitions: z.array(
    z.object({ ...place, committedOffset: z.int().nullable(), endOffset: z.int().nullable(), lag: lag.nullable() }),
  ),
  total: lag,
});

const callers = 'anyone';

export const groupRoutes = [
  route('GET', '/v1/groups', { summary: 'List groups', callers, reply: groups }, async ({ services, principal }) =>
    listed('groups', await services.groupListing.list(principal)),
  ),
  route(
    'GET',
    '/v1/groups/:group/lag',
    { summary: 'Tell how far a group is behind', callers, reply: groupLag },
    ({ services, principal, params }) => services.lag.ofGroup(principal, params.group),
  ),
  route(
    'POST',
    '/v1/groups/:group/offsets:reset',
    { summary: "Move a group's position in a topic", callers, body: reset, reply: positions },
    ({ services, principal, params, body }) => {
      const { topic, offset, timestamp, partition, dryRun } = body;
      const target = offset === undefined ? { timestampMs: Math.max(0, new Date(timestamp!).getTime()) } : { offset };
      const partitions = partition === undefined ? body.partitions : [partition];
      return services.groupResets.reset(principal, params.group, { topic, partitions, target, dryRun });
    },
  ),
];
