// Reporting a failure, and what a Kafka consumer calls to have it retried.
import { z } from 'zod';
import { MiB } from '../config/quantities.js';
import { STEP_RECORDS } from '../coordinator/retries/context.js';
import { ORDERS } from '../coordinator/retries/records.js';
import { payloadLink } from './message-replies.js';
import { route } from './route.js';

const WAIT_MS_MAX = 30_000;
const PARTITIONS_MAX = 1000;

export const offset = z.int().min(0);
export const place = { topic: z.string().max(255), partition: z.int32().min(0) };
/** Bytes are in base64. */
export const encodedRecord = {
  ...place,
  offset,
  id: z.string(),
  timestamp: z.int(),
  key: z.base64().nullable(),
  value: z.base64().nullable(),
  payload: payloadLink.optional().describe('Where to get a value of over 256 KiB. `value` is then null.'),
  headers: z.array(z.object({ key: z.string(), value: z.base64().nullable() })),
};

const claim = { memberId: z.string().max(2048), generation: z.int32().optional() };
const state = { waiting: z.int(), paused: z.boolean() };
const callers = 'anyone';

export const retryRoutes = [
  route(
    'POST',
    '/v1/groups/:group/messages:fail',
    {
      summary: "Report that a record failed, and hand it to its topic's failure.policy",
      callers,
      body: z.strictObject({
        ...claim,
        ...place,
        offset,
        error: z.string().default(''),
        errorClass: z.string().optional(),
        retriable: z.boolean().default(true),
      }),
      reply: z.object({
        status: z.enum(['retrying', 'dead', 'waiting', 'skipped', 'gone']),
        policy: z.string(),
        paused: z.enum(ORDERS),
        attempts: z.int(),
        retryAt: z.iso.datetime().nullable(),
        retryInMs: z.int().nullable(),
      }),
    },
    ({ services, principal, params, body }) => services.failures.report(principal, params.group, body),
  ),
  route(
    'POST',
    '/v1/groups/:group/retries:describe',
    {
      summary: 'For a Kafka consumer that has gained partitions: tell what is paused in them',
      callers,
      body: z.strictObject({ ...claim, partitions: z.array(z.strictObject(place)).max(PARTITIONS_MAX) }),
      reply: z.object({
        partitions: z.array(
          z.object({
            ...place,
            ...state,
            pausedKeys: z.array(z.base64()),
            lastOffset: z.int(),
            committedOffset: z.int().nullable(),
            firstVersion: z.int().nullable(),
          }),
        ),
      }),
    },
    ({ services, principal, params, body }) => services.failures.kafkaMembers.describe(principal, params.group, body),
  ),
  route(
    'POST',
    '/v1/groups/:group/retries:hold',
    {
      summary: 'For a Kafka consumer: set aside those of the records in hand that must wait',
      callers,
      body: z
        .strictObject({ ...claim, ...place, offset, toOffset: offset.optional() })
        .refine((body) => (body.toOffset ?? Infinity) > body.offset, 'toOffset must be more than offset'),
      reply: z.object({ held: z.array(offset), nextOffset: offset, keyPaused: z.boolean(), draining: z.boolean() }),
    },
    ({ services, principal, params, body }) =>
      services.failures.kafkaMembers.hold(principal, params.group, { toOffset: body.offset + 1, ...body }),
  ),
  route(
    'POST',
    '/v1/groups/:group/retries:fetch',
    {
      summary: 'For a Kafka consumer: wait for the redeliveries of a partition',
      callers,
      quota: 'fetch',
      body: z.strictObject({
        ...claim,
        ...place,
        position: offset.optional(),
        maxBytes: z.int().min(1).default(MiB),
        waitMs: z.int().min(0).max(WAIT_MS_MAX).default(0),
      }),
      reply: z.object({
        messages: z.array(z.object({ ...encodedRecord, attempt: z.int(), firstSeenAt: z.iso.datetime() })),
        ...state,
      }),
    },
    ({ services, principal, params, body }) => services.failures.fetchForKafkaMember(principal, params.group, body),
  ),
  route(
    'POST',
    '/v1/groups/:group/retries:settle',
    {
      summary: 'For a Kafka consumer: report the redeliveries that succeeded, and give back the others',
      callers,
      quota: 'urgent',
      body: z.strictObject({
        ...claim,
        ...place,
        offsets: z.array(offset).max(STEP_RECORDS),
        position: offset.optional(),
      }),
      reply: z.object({ settled: z.int() }),
    },
    ({ services, principal, params, body }) => services.failures.kafkaMembers.settle(principal, params.group, body),
  ),
];
