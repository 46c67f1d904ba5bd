import { ErrorCode } from '../../../wire/errors.js';
import { FindCoordinator } from '../../../wire/generated/find-coordinator.js';
import { defineApi, type RequestContext } from '../api.js';

const KeyType = { Group: 0, Transaction: 1, Share: 2 } as const;
const BATCHED_FROM = 4;
const REASONS = new Map<ErrorCode, string>([
  [ErrorCode.GroupAuthorizationFailed, 'Not authorized to describe the group.'],
  [ErrorCode.TransactionalIdAuthorizationFailed, 'Not authorized to describe the transactional id.'],
]);

interface Coordinator {
  readonly key: string;
  readonly errorCode: ErrorCode;
  readonly errorMessage: string | null;
  readonly nodeId: number;
  readonly host: string;
  readonly port: number;
}

export const findCoordinator = defineApi(FindCoordinator, async (request, context) => {
  const isBatched = context.version >= BATCHED_FROM;
  const keys = isBatched ? request.coordinatorKeys : [request.key];
  const isServed = request.keyType === KeyType.Group || request.keyType === KeyType.Transaction;
  const coordinators = await (isServed ? find : refuse)(keys, request.keyType, context);
  return isBatched ? { coordinators } : { ...coordinators[0] };
});

async function find(keys: readonly string[], keyType: number, context: RequestContext): Promise<Coordinator[]> {
  const { groups, transactions } = context.services;
  const lookups = await (keyType === KeyType.Group ? groups : transactions).findCoordinators(context.principal, keys);
  return lookups.map(({ errorCode, node }, at) => {
    const key = keys[at]!;
    if (node === undefined) return nobody(key, errorCode, REASONS.get(errorCode) ?? null);
    const address = node.listeners[context.listenerIndex];
    if (address === undefined) {
      return nobody(key, ErrorCode.CoordinatorNotAvailable, `Node ${node.nodeId} has no listener to match this one.`);
    }
    return { key, errorCode, errorMessage: null, nodeId: node.nodeId, host: address.host, port: address.port };
  });
}

function refuse(keys: readonly string[], keyType: number, { services, principal }: RequestContext): Coordinator[] {
  const errorCode = ErrorCode.InvalidRequest;
  const feature = keyType === KeyType.Share ? 'share groups' : `key type ${keyType}`;
  services.groups.countRefusal(principal, errorCode);
  return keys.map((key) => nobody(key, errorCode, `This broker does not support ${feature}.`));
}

function nobody(key: string, errorCode: ErrorCode, errorMessage: string | null): Coordinator {
  return { key, errorCode, errorMessage, nodeId: -1, host: '', port: -1 };
}
