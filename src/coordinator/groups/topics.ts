// Offsets are bound to topic ids. This is how they meet the node's view of the topics, which may lag.
import type { ClusterView, TopicInfo } from '../../control/view.js';
import type { StoredOffset } from './records.js';

/** Newer requests name a topic by its id. */
export type TopicRef = { readonly name: string } | { readonly topicId: string };

export function findTopic(view: ClusterView, tenant: string, ref: TopicRef): TopicInfo | undefined {
  return 'topicId' in ref ? view.topicById(tenant, ref.topicId) : view.topic(tenant, ref.name);
}

/** Undefined for an id that the tenant does not have. */
export function nameOfTopic(view: ClusterView, tenant: string, ref: TopicRef): string | undefined {
  return 'name' in ref ? ref.name : view.topicById(tenant, ref.topicId)?.name;
}

/**
 * What has become of a topic that has offsets. Its absence proves a deletion only if the view has reached a
 * revision at which the topic existed. Before that, the view has yet to hear of it.
 */
export function fateOfTopic(
  view: ClusterView,
  tenant: string,
  topicId: string,
  offsets: ReadonlyMap<number, StoredOffset>,
): 'exists' | 'deleted' | 'not seen yet' {
  if (view.topicById(tenant, topicId) !== undefined) return 'exists';
  const [any] = offsets.values();
  return any !== undefined && view.revision < any.topicRevision ? 'not seen yet' : 'deleted';
}
