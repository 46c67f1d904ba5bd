// What a client may do, as the bit sets that some replies carry. Each has only the operations that suit its resource.
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import { bitsOf } from '../tenancy/acl.js';
import type { RequestContext } from './api.js';

const COMMON = bitsOf('Describe', 'DescribeConfigs', 'AlterConfigs');
const OF_TOPICS = COMMON | bitsOf('Create', 'Alter', 'Read', 'Write', 'Delete');
const OF_GROUPS = COMMON | bitsOf('Read', 'Delete');
const OF_CLUSTER = COMMON | bitsOf('Create', 'Alter', 'ClusterAction', 'IdempotentWrite');

/** A topic that is refused for want of a right has no set. */
export function isTopicDenial(outcome: unknown): boolean {
  return outcome instanceof Refusal && outcome.errorCode === ErrorCode.TopicAuthorizationFailed;
}

export function topicOperations({ principal, services }: RequestContext, name: string): number {
  return services.access.operations(principal, 'Topic', name) & OF_TOPICS;
}

export function groupOperations({ principal, services }: RequestContext, groupId: string): number {
  return services.access.operations(principal, 'Group', groupId) & OF_GROUPS;
}

export function clusterOperations({ principal, services: { access } }: RequestContext): number {
  if (!access.allows(principal, 'Describe', 'Cluster')) return 0;
  const operations = access.operations(principal, 'Cluster') & OF_CLUSTER;
  return access.isOperator(principal) ? operations : operations & ~bitsOf('AlterConfigs');
}
