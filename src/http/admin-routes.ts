import type { IncomingMessage } from 'node:http';
import type { NodeRefusal, NodeService } from '../service/nodes.js';
import { bearsToken } from './access.js';
import { json, NO_CONTENT, problem, type Reply } from './reply.js';

export const ADMIN_PREFIX = '/v1/';

export interface AdminOptions {
  readonly adminToken: string;
  /** Undefined until the node has joined its cluster, and again once it is stopping. */
  readonly nodes: () => NodeService | undefined;
}

type Action = (nodes: NodeService, nodeId: number) => Promise<Reply>;

const ROUTES: readonly { readonly path: RegExp; readonly actions: ReadonlyMap<string, Action> }[] = [
  {
    path: /^\/v1\/cluster\/nodes$/,
    actions: new Map([['GET', async (nodes) => json({ nodes: await nodes.list() })]]),
  },
  {
    path: /^\/v1\/cluster\/nodes\/(\d{1,10})$/,
    actions: new Map([['DELETE', (nodes, nodeId) => nodes.forget(nodeId).then(toReply)]]),
  },
  {
    path: /^\/v1\/cluster\/nodes\/(\d{1,10})\/drain$/,
    actions: new Map<string, Action>([
      ['PUT', (nodes, nodeId) => nodes.drain(nodeId).then(toReply)],
      ['DELETE', (nodes, nodeId) => nodes.undrain(nodeId).then(toReply)],
    ]),
  },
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
  const nodes = options.nodes();
  if (nodes === undefined) return problem(503, 'This node is starting or stopping. Ask another.');
  return action(nodes, Number(route.path.exec(path)?.[1]));
}

function toReply(refusal: NodeRefusal | undefined): Reply {
  return refusal === undefined ? NO_CONTENT : problem(STATUS_BY_CAUSE[refusal.cause], refusal.message);
}
