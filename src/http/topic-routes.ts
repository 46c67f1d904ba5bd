import { z } from 'zod';
import { listed, route } from './route.js';

const count = z.int32().min(1).optional();
const value = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const newTopic = z.strictObject({
  name: z.string(),
  partitions: count,
  replicas: count,
  config: z.record(z.string(), value).optional(),
});
const changes = z.strictObject({
  partitions: count,
  replicas: z.int().min(1).max(255).optional(),
  config: z.record(z.string(), value.nullable()).optional(),
});

const topic = z.object({
  name: z.string(),
  topicId: z.string(),
  partitions: z.int(),
  replicas: z.int(),
  leaderless: z.int(),
  underReplicated: z.int(),
  config: z.record(z.string(), z.string()).nullable(),
});
const details = topic.extend({
  effectiveConfig: z.record(z.string(), z.string().nullable()).nullable(),
  fences: z.array(z.string()),
  partitionStates: z.array(
    z.object({
      partition: z.int(),
      leader: z.int().nullable(),
      epoch: z.int(),
      replicas: z.array(z.int()),
      inSync: z.array(z.int()),
      startOffset: z.int().nullable(),
      endOffset: z.int().nullable(),
    }),
  ),
});

const callers = 'anyone';

export const topicRoutes = [
  route(
    'GET',
    '/v1/topics',
    { summary: 'List topics', callers, reply: z.object({ topics: z.array(topic) }) },
    async ({ services, principal }) => listed('topics', await services.topicAdmin.list(principal)),
  ),
  route(
    'POST',
    '/v1/topics',
    { summary: 'Create a topic', callers, body: newTopic, reply: topic, status: 201 },
    ({ services, principal, body }) => services.topicAdmin.create(principal, body.name, body),
  ),
  route(
    'GET',
    '/v1/topics/:topic',
    { summary: 'Describe a topic', callers, reply: details },
    ({ services, principal, params }) => services.topicAdmin.describe(principal, params.topic),
  ),
  route(
    'PATCH',
    '/v1/topics/:topic',
    { summary: 'Add partitions or replicas, or change configs', callers, body: changes, reply: topic },
    ({ services, principal, params, body }) => services.topicAdmin.alter(principal, params.topic, body),
  ),
  route(
    'DELETE',
    '/v1/topics/:topic',
    { summary: 'Delete a topic and its records', callers },
    ({ services, principal, params }) => services.topicAdmin.delete(principal, params.topic),
  ),
];
