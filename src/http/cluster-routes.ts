import { z } from 'zod';
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import { ElectionType } from '../service/moves.js';
import { operatorIn, SYSTEM_TENANT } from '../tenancy/principal.js';
import { type Answer, listed, route } from './route.js';

const ELECTION_TIMEOUT_MS = 8000;

export const node = z.object({
  nodeId: z.int(),
  zone: z.string().nullable(),
  pool: z.string().nullable(),
  live: z.boolean(),
  draining: z.boolean(),
  acceptsReplicas: z.boolean(),
  replicas: z.int(),
  leaders: z.int(),
  arriving: z.int(),
  departing: z.int(),
  stuck: z.object({ noQuorum: z.int(), noTarget: z.int() }),
});
const elected = z.object({ elected: z.array(z.object({ topic: z.string(), partition: z.int() })) });

export const clusterRoutes = [
  route(
    'GET',
    '/v1/cluster/nodes',
    { summary: 'List nodes', reply: z.object({ nodes: z.array(node) }) },
    async ({ services }) => listed('nodes', await services.nodes.list()),
  ),
  route(
    'DELETE',
    '/v1/cluster/nodes/:id',
    { summary: 'Forget an empty node that has stopped' },
    ({ services, principal, params }) => withNodeId(params.id, (nodeId) => services.nodes.forget(principal, nodeId)),
  ),
  route(
    'PUT',
    '/v1/cluster/nodes/:id/drain',
    { summary: 'Move every replica off a node' },
    ({ services, principal, params }) => withNodeId(params.id, (nodeId) => services.nodes.drain(principal, nodeId)),
  ),
  route(
    'DELETE',
    '/v1/cluster/nodes/:id/drain',
    { summary: 'Stop draining a node' },
    ({ services, principal, params }) => withNodeId(params.id, (nodeId) => services.nodes.undrain(principal, nodeId)),
  ),
  // No Kafka client can name the internal topics, and the loss that calls for such an election hits them too.
  route(
    'POST',
    '/v1/cluster/internal-topics/unclean-election',
    { summary: 'Revive internal partitions that have lost their majority', reply: elected },
    async ({ services }) => {
      const operator = operatorIn(SYSTEM_TENANT);
      const answers = await services.moves.elect(operator, ElectionType.Unclean, null, ELECTION_TIMEOUT_MS);
      if (answers instanceof Refusal) return answers;
      const failures = answers.flatMap(({ topic, index, refusal }) =>
        refusal ? `${topic}-${index}: ${refusal.message}` : [],
      );
      if (failures.length > 0)
        return new Refusal(ErrorCode.PolicyViolation, `${failures.length} partition(s) got no leader. ${failures[0]}`);
      return { elected: answers.map(({ topic, index }) => ({ topic, partition: index })) };
    },
  ),
];

async function withNodeId(text: string, act: (nodeId: number) => Promise<Answer>): Promise<Answer> {
  if (/^\d{1,10}$/.test(text)) return act(Number(text));
  return new Refusal(ErrorCode.ResourceNotFound, 'A node is named by its numeric id.');
}
