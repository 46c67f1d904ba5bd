import { z } from 'zod';
import { route } from './route.js';

const reply = z.object({
  routing: z.enum(['default', 'stable']),
  seed: z.int().optional().describe('Of the hash that puts a key in its shard.'),
  partitions: z.int(),
  epoch: z.int().describe('How often the topic has grown.'),
  growths: z.array(
    z.object({
      epoch: z.int(),
      firstPartition: z.int(),
      cutovers: z
        .array(z.int().nullable())
        .optional()
        .describe('By older partition. Null while the shards are paused.'),
    }),
  ),
  key: z.object({ partition: z.int(), shard: z.int().optional() }).optional(),
});

export const routingRoutes = [
  route(
    'GET',
    '/v1/topics/:topic/routing',
    {
      summary: "Show how a topic's keys are routed, and where one belongs",
      callers: 'anyone',
      query: z.strictObject({ key: z.string().optional() }),
      reply,
    },
    ({ services, principal, params, query }) => services.routing.describe(principal, params.topic, query.key),
  ),
];
