import type { IncomingMessage } from 'node:http';
import { ElectionType } from '../service/moves.js';
import type { NodeRefusal } from '../service/nodes.js';
import type { Services } from '../service/services.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { bearsToken } from './access.js';
import { json, NO_CONTENT, problem, type Reply } from './reply.js';

export const ADMIN_PREFIX = '/v1/';

const ELECTION_TIMEOUT_MS = 8000;

export type AdminServices = Pick<Services, 'nodes' | 'moves'>;

export interface AdminOptions {
  readonly adminToken: string;
  /** Undefined until the node has joined its cluster, and again once it is stopping. */
  readonly services: () => AdminServices | undefined;
}

type Action = (services: AdminServices, nodeId: number) => Promise<Reply>;

const ROUTES: readonly { readonly path: RegExp; readonly actions: ReadonlyMap<string, Action> }[] = [
  {
    path: /^\/v1\/cluster\/nodes$/,
    actions: new Map([['GET', async ({ nodes }) => json({ nodes: await nodes.list() })]]),
  },
  {
    path: /^\/v1\/cluster\/nodes\/(\d{1,10})$/,
    actions: new Map([['DELETE', ({ nodes }, nodeId) => nodes.forget(nodeId).then(toReply)]]),
  },
  {
    path: /^\/v1\/cluster\/nodes\/(\d{1,10})\/drain$/,
    actions: new Map<string, Action>([
      ['PUT', ({ nodes }, nodeId) => nodes.drain(nodeId).then(toReply)],
      ['DELETE', ({ nodes }, nodeId) => nodes.undrain(nodeId).then(toReply)],
    ]),
  },
  { path: /^\/v1\/cluster\/internal-topics\/unclean-election$/, actions: new Map([['POST', electUncleanly]]) },
];

const STATUS_BY_CAUSE = { 'unknown-node': 404, 'node-in-use': 409, 'store-unavailable': 503 } as const;

/** Answers every path under `ADMIN_PREFIX`. */
export async function administer(request: IncomingMessage, path: string, options: AdminOptions): Promise<Reply> {
  if (!bearsToken(request, options.adminToken)) {
    const detail = 'Send "Authorization: Bearer TOKEN" with the value of admin.token.';
    return problem(401, detail, { 'www-authenticate': 'Bearer' });
  }
  const route = ROUTES.find((candidate) => candidate.path.test(path));
  if (route === undefined) return problem(404, 'Try /v1/cluster/nodes, then /{id} or /{id}/drain with a numeric id.');
  const action = route.actions.get(request.method ?? '');
  if (action === undefined) {
    const methods = [...route.actions.keys()];
    return problem(405, `Use ${methods.join(' or ')}.`, { allow: methods.join(', ') });
  }
  const services = options.services();
  if (services === undefined) return problem(503, 'This node is starting or stopping. Ask another.');
  return action(services, Number(route.path.exec(path)?.[1]));
}

/** No Kafka client can name the internal topics, and the loss that calls for such an election hits them too. */
async function electUncleanly({ moves }: AdminServices): Promise<Reply> {
  const operator = { tenant: SYSTEM_TENANT, user: 'admin' };
  const answers = await moves.elect(operator, ElectionType.Unclean, null, ELECTION_TIMEOUT_MS);
  const failures = answers.flatMap(({ topic, index, refusal }) =>
    refusal ? `${topic}-${index}: ${refusal.message}` : [],
  );
  if (failures.length > 0) return problem(409, `${failures.length} partition(s) got no leader. ${failures[0]}`);
  return json({ elected: answers.map(({ topic, index }) => ({ topic, partition: index })) });
}

function toReply(refusal: NodeRefusal | undefined): Reply {
  return refusal === undefined ? NO_CONTENT : problem(STATUS_BY_CAUSE[refusal.cause], refusal.message);
}
