// Turns the old side of a promotion into a copy of the new one.
import { ErrorCode } from '../../../wire/errors.js';
import { LOCAL_OWNER, withFence, withoutFences } from '../../control/fences.js';
import { epochFloorAbove, isCopy, leastEpochOf } from '../../control/mirror-records.js';
import type { TopicRecord } from '../../control/records.js';
import { Refusal } from '../../control/refusal.js';
import type { TopicInfo } from '../../control/view.js';
import type { SourceClient } from '../source/client.js';
import { readLinkages } from '../source/fence.js';
import type { NamedTopic } from '../source/topics.js';
import { type CutoverParts, STORE_TIMEOUT_MS, type Subject } from './parts.js';
import { descendsFrom, type Stranded } from './stranded.js';

export interface Ancestor {
  readonly topic: TopicInfo;
  readonly source: NamedTopic;
  /** Up to here, both sides hold the same. */
  readonly promotedAt: readonly number[];
  /** The mirror that promoted the source's topic, as the owner of a fence here. */
  readonly promotedBy: string | undefined;
}

export interface Reversal extends Ancestor {
  /** What only this side holds. Committed records cannot be cut off, so such a topic must be copied anew. */
  readonly tails: readonly Stranded[];
}

/** The topics here from which some of `sources` were promoted. */
export async function findAncestors(
  { view }: CutoverParts,
  tenant: string,
  client: SourceClient,
  sources: readonly NamedTopic[],
): Promise<Ancestor[]> {
  const shared = sources.filter(({ name, errorCode }) => errorCode === ErrorCode.None && view.topic(tenant, name));
  const linkages = await readLinkages(
    client,
    shared.map(({ name }) => name),
  );
  return shared.flatMap((source) => {
    const topic = view.topic(tenant, source.name);
    const linkage = linkages.get(source.name);
    if (topic === undefined || isCopy(topic.record) || !descendsFrom(linkage, topic)) return [];
    const { promotedAt, copiedBy: promotedBy } = linkage!;
    return promotedAt.length > 0 ? { topic, source, promotedAt, promotedBy } : [];
  });
}

/** Fences the topics first, so that the answer stays true. */
export async function planReversal(parts: CutoverParts, ancestors: readonly Ancestor[]): Promise<Reversal[] | Refusal> {
  const { catalog, bounds } = parts;
  // Any other fence could be lifted meanwhile.
  const topics = ancestors.map(({ topic }) => topic);
  const fenced = await catalog.relink(topics, (before) => withFence(before, LOCAL_OWNER), STORE_TIMEOUT_MS);
  const refusal = fenced.find((outcome) => outcome instanceof Refusal);
  if (refusal !== undefined) return refusal;
  await parts.syncPeers();
  const reversals: Reversal[] = [];
  for (const ancestor of ancestors) {
    const { topic, promotedAt } = ancestor;
    const found = await bounds.find(topic, topic.partitions, STORE_TIMEOUT_MS);
    if (found.size < topic.partitions.length)
      return new Refusal(ErrorCode.LeaderNotAvailable, `A partition of ${topic.name} has no leader. Try again.`);
    const tails = [...found]
      .map(([partition, { endOffset }]) => ({
        topic: topic.name,
        partition,
        fromOffset: promotedAt[partition] ?? 0,
        endOffset,
      }))
      .filter(({ partition, fromOffset, endOffset }) => endOffset !== fromOffset || partition >= promotedAt.length)
      .sort((a, b) => a.partition - b.partition);
    // Its marker would become a tail.
    if (tails.length === 0 && [...found.values()].some(({ stableOffset, endOffset }) => stableOffset < endOffset))
      return new Refusal(
        ErrorCode.PolicyViolation,
        `${topic.name} has an open transaction. Try again once it has ended.`,
      );
    reversals.push({ ...ancestor, tails });
  }
  return reversals;
}

/** Deletes the topics that have tails, which the mirror then copies anew. The others go on from where they end. */
export async function reverse(
  { catalog }: CutoverParts,
  { name, record }: Subject,
  reversals: readonly Reversal[],
): Promise<Refusal | undefined> {
  const turn = ({ topic, source, tails, promotedBy: reverses }: Reversal) => {
    if (tails.length > 0) return catalog.delete([topic], STORE_TIMEOUT_MS);
    const epochs = [
      ...source.partitions.map(({ leaderEpoch }) => leaderEpoch),
      ...topic.partitions.map(({ assignment }) => assignment.epoch),
    ];
    const link = (before: TopicRecord) => {
      if (before.mirror?.mirrorId === record.id) return before;
      const epochFloor = epochFloorAbove(epochs.reduce((a, b) => Math.max(a, b), leastEpochOf(before)));
      const mirror = { name, mirrorId: record.id, sourceTopicId: source.topicId, epochFloor, reverses };
      return { mirror, ...withoutFences(before, LOCAL_OWNER, reverses ?? LOCAL_OWNER) };
    };
    return catalog.relink([topic], link, STORE_TIMEOUT_MS);
  };
  return (await Promise.all(reversals.map(turn))).flat().find((outcome) => outcome instanceof Refusal);
}
