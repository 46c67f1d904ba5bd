import { z } from 'zod';
import { Refusal } from '../control/refusal.js';
import { message, notices, place, readOptions, withMessages } from './message-replies.js';
import { route } from './route.js';

const TOPICS_MAX = 1000;
const SESSION_MS_MIN = 1000;

const memberId = z.string().min(1).max(255);
const generation = z.int32().min(0);
/** Clients that start with empty variables send them as they are. */
const absentIfEmpty = <Value>(schema: z.ZodType<Value>) =>
  z
    .union([schema, z.literal(''), z.null()])
    .transform((value) => (value === '' || value === null ? undefined : (value as Value)))
    .optional();

const fetchBody = z.strictObject({
  topics: z
    .array(z.string())
    .min(1)
    .max(TOPICS_MAX)
    .optional()
    .describe('Needed to join. Later it changes the subscription.'),
  memberId: absentIfEmpty(memberId),
  generation: absentIfEmpty(generation).describe("The last reply's. Without it, the fetch joins the group."),
  receipt: absentIfEmpty(z.string().max(64)).describe(
    'That of the last reply that arrived. Any reply since is given again. Without it, join again after a failed fetch.',
  ),
  sessionTimeoutMs: z.int32().min(SESSION_MS_MIN).optional(),
  ...readOptions,
});

const delivery = message.extend({
  attempt: z.int().optional().describe('Only on a redelivery.'),
  firstSeenAt: z.iso.datetime().optional(),
  version: z.int().optional().describe('Under failure.policy=versioned.'),
});

const callers = 'anyone';

export const deliveryRoutes = [
  route(
    'POST',
    '/v1/groups/:group/messages:fetch',
    {
      summary: "Join a group, and get the next messages of the member's partitions",
      callers,
      quota: 'fetch',
      body: fetchBody,
      reply: z.object({
        memberId,
        generation,
        receipt: z.string(),
        assignment: z.array(z.object(place)),
        messages: z.array(delivery),
        ...notices,
      }),
    },
    ({ services, principal, params, body, signal }) =>
      withMessages(services, principal, body.maxBytes, (maxBytes) =>
        services.deliveries.fetch(principal, params.group, { ...body, maxBytes }, signal),
      ),
  ),
  route(
    'POST',
    '/v1/groups/:group/offsets:commit',
    {
      summary: 'Store the next offsets to read, and keep the member alive',
      callers,
      quota: 'urgent',
      body: z.strictObject({
        memberId,
        generation,
        offsets: z.array(z.strictObject({ ...place, offset: z.int().min(0) })),
      }),
    },
    async ({ services, principal, params, body }) =>
      unlessRefused(await services.deliveries.commit(principal, params.group, body)),
  ),
  route(
    'POST',
    '/v1/groups/:group/members:leave',
    {
      summary: "Hand a member's partitions to the others at once",
      callers,
      quota: 'urgent',
      body: z.strictObject({ memberId, generation: generation.optional() }),
    },
    async ({ services, principal, params, body }) =>
      unlessRefused(await services.deliveries.leave(principal, params.group, body)),
  ),
];

function unlessRefused(outcome: object): Refusal | undefined {
  return outcome instanceof Refusal ? outcome : undefined;
}
