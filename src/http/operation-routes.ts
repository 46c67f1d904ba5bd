import { z } from 'zod';
import { CONNECTIONS_LISTED_MAX } from '../service/connection-survey.js';
import { node as nodeStatus } from './cluster-routes.js';
import { EncodedJson, route } from './route.js';

const dryRun = z.boolean().default(false);
const nodeIds = z.array(z.int());

const status = z.object({
  clusterId: z.string(),
  controllerId: z.int(),
  store: z.enum(['embedded', 'etcd']),
  reachesStore: z.boolean(),
  healthy: z.boolean(),
  partitions: z.object({
    total: z.int(),
    leaderless: z.int(),
    underReplicated: z.int(),
    moving: z.int(),
    fewerThanThreeReplicas: z.int(),
  }),
  nodes: z.array(nodeStatus.extend({ listeners: z.array(z.string()) })),
});
const round = z.object({
  moves: z.array(
    z.object({
      tenant: z.string(),
      topic: z.string(),
      partition: z.int(),
      from: nodeIds,
      to: nodeIds,
      reason: z.string(),
    }),
  ),
  moving: z.int(),
  leadersToReturn: z.int(),
});
const sampling = z.strictObject({
  of: z.string().optional(),
  limit: z.coerce.number().int().min(0).max(CONNECTIONS_LISTED_MAX).default(20),
  sampleMs: z.coerce.number().int().min(100).max(30_000).default(1000),
});
const rates = z.object({
  tenant: z.string(),
  requestsPerSecond: z.int(),
  bytesInPerSecond: z.int(),
  bytesOutPerSecond: z.int(),
});
const survey = z.object({
  tenants: z.array(rates.extend({ connections: z.int() })),
  connections: z.array(rates.extend({ nodeId: z.int(), user: z.string(), host: z.string(), clientId: z.string() })),
  silentNodeIds: nodeIds,
});
const backup = z.object({
  clusterId: z.string(),
  revision: z.int(),
  isCurrent: z.boolean(),
  entries: z.array(z.tuple([z.string(), z.string()])),
});

export const operationRoutes = [
  route('GET', '/v1/cluster', { summary: "Tell the cluster's health", reply: status }, ({ services }) =>
    services.clusterAdmin.status(),
  ),
  route(
    'POST',
    '/v1/cluster/rebalance',
    { summary: 'Start one round of moves that even out the nodes', body: z.strictObject({ dryRun }), reply: round },
    ({ services, principal, body }) => services.clusterAdmin.rebalance(principal, body.dryRun),
  ),
  route(
    'POST',
    '/v1/cluster/replicate',
    {
      summary: 'Add replicas to every partition that has too few',
      body: z.strictObject({ replicas: z.int().min(1).max(255).default(3), dryRun }),
      reply: z.object({ partitions: z.int() }),
    },
    ({ services, principal, body }) => services.clusterAdmin.replicate(principal, body.replicas, body.dryRun),
  ),
  route(
    'GET',
    '/v1/cluster/connections',
    { summary: "Measure every node's Kafka and HTTP connections", query: sampling, reply: survey },
    ({ services, query: { of: tenant, limit, sampleMs } }) =>
      services.connectionSurvey.survey({ tenant, limit, sampleMs }),
  ),
  route(
    'GET',
    '/v1/cluster/backup',
    { summary: "Copy the cluster's metadata, with the hashes of passwords", reply: backup },
    async ({ services, principal }) => new EncodedJson(await services.clusterAdmin.backUp(principal)),
  ),
];
