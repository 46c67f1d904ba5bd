// Finds the payloads whose records wait for a retry, or are dead letters. Asking the groups leaves nothing to release, so
// no crash can leak a hold or lose one.
import type { Owner } from '../../coordinator/objects/records.js';
import type { RetryStore } from '../../coordinator/retries/store.js';
import type { PeerCalls } from '../../replication/calls.js';
import type { GroupRouter } from '../group-router.js';
import type { KeyedSpan } from './review.js';

const CALL_TIMEOUT_MS = 10_000;

interface Question {
  /** Of the offsets topic's partitions. */
  readonly indexes: readonly number[];
  readonly owner: Owner;
  readonly spans: readonly KeyedSpan[];
}

/** The result gives undefined unless every partition of the offsets topic has answered from confirmed state. */
export function defineAskGroups(calls: PeerCalls, router: GroupRouter) {
  const ask = calls.define<Question, string[] | null>('payloads.waiting', async ({ indexes, owner, spans }) => {
    const read = (index: number): Promise<string[] | null> =>
      router.runtime.read<string[] | null>(
        index,
        ({ retries }) => keysWaitingIn(retries, owner, spans),
        () => null,
      );
    return unionOf(await Promise.all(indexes.map(read))) ?? null;
  });
  return async (owner: Owner, spans: readonly KeyedSpan[]): Promise<string[] | undefined> => {
    const byNode = new Map<number, number[]>();
    for (const partition of router.partitions()) {
      const nodeId = router.leaderOf(partition)?.nodeId;
      if (nodeId === undefined) return undefined;
      byNode.set(nodeId, [...(byNode.get(nodeId) ?? []), partition.index]);
    }
    return unionOf(
      await Promise.all(
        [...byNode].map(([nodeId, indexes]) => ask(nodeId, { indexes, owner, spans }, CALL_TIMEOUT_MS)),
      ),
    );
  };
}

function keysWaitingIn(
  store: RetryStore,
  { tenant, topicId, partition }: Owner,
  spans: readonly KeyedSpan[],
): string[] {
  const keys: string[] = [];
  for (const { key: group } of store.groups.ofTenant(tenant).values()) {
    const entries = store.lane(group, { topicId, partitionIndex: partition })?.entries;
    if (entries === undefined) continue;
    for (const { key, fromOffset, toOffset } of spans) {
      const isWaiting =
        toOffset - fromOffset === 1
          ? entries.has(fromOffset)
          : [...entries.keys()].some((offset) => offset >= fromOffset && offset < toOffset);
      if (isWaiting) keys.push(key);
    }
  }
  return keys;
}

function unionOf(answers: readonly (string[] | null | undefined)[]): string[] | undefined {
  return answers.every((keys) => Array.isArray(keys)) ? [...new Set(answers.flat())] : undefined;
}
