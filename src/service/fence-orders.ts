import { fencesOn, withFence, withoutFences } from '../control/fences.js';
import type { TopicRecord } from '../control/records.js';
import { Refusal } from '../control/refusal.js';
import type { TopicCatalog } from '../control/topics.js';
import type { ClusterView } from '../control/view.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { Audit } from './audit.js';
import { invalidRequest, unknownTopic } from './config-requests.js';
import type { FenceOrder } from './mirror-terms.js';

export interface FenceParts {
  readonly view: ClusterView;
  readonly catalog: TopicCatalog;
  readonly syncView: () => Promise<void>;
  readonly syncPeers: () => Promise<void>;
  readonly access: Access;
  readonly audit: Audit;
}

/** Sets and lifts fences. One answer for each order. A caller without the right costs the store and the peers nothing. */
export async function obeyFenceOrders(
  { view, catalog, access, audit, syncView, syncPeers }: FenceParts,
  principal: Principal,
  orders: readonly { readonly topic: string; readonly order: FenceOrder | Refusal }[],
  { validateOnly, timeoutMs }: { validateOnly: boolean; timeoutMs: number },
): Promise<(Refusal | undefined)[]> {
  const allowed = orders.map(({ topic, order }) => access.check(principal, 'AlterConfigs', 'Topic', topic) ?? order);
  if (allowed.every((order) => order instanceof Refusal)) return allowed;
  await syncView();
  const obey = async (name: string, { owner, isFenced }: FenceOrder): Promise<Refusal | undefined> => {
    const topic = view.topic(principal.tenant, name);
    if (topic === undefined) return unknownTopic(name);
    const owners = fencesOn(topic.record);
    // Otherwise a slip in a long name would look like success.
    if (!isFenced && owners.length > 0 && !owners.includes(owner))
      return invalidRequest(`The topic has no fence of that owner. It is fenced by ${owners.join(', ')}.`);
    if (validateOnly) return undefined;
    const revise = (before: TopicRecord) => (isFenced ? withFence(before, owner) : withoutFences(before, owner));
    const [outcome] = await catalog.relink([topic], revise, timeoutMs);
    if (outcome instanceof Refusal) return outcome;
    audit.record(principal, isFenced ? 'topic fenced' : 'topic unfenced', { topic: name, owner });
    return undefined;
  };
  const outcomes = await Promise.all(
    allowed.map(async (order, at) => (order instanceof Refusal ? order : obey(orders[at]!.topic, order))),
  );
  // Every leader must know of a fence before the other cluster takes the log's end as final.
  if (!validateOnly && outcomes.includes(undefined)) await syncPeers();
  return outcomes;
}
