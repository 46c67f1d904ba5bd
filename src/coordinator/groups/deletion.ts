// Deleting a group, or some of its offsets, on request.
import { CONSUMER_PROTOCOL_TYPE } from '../../../wire/consumer-protocol.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { ClusterView } from '../../control/view.js';
import { Parked } from '../state-machine.js';
import type { AnyGroup } from './any-group.js';
import { ConsumerGroup } from './consumer/group.js';
import type { Work } from './consumer/pacer.js';
import type { StoredGroup } from './store.js';

/** An operation that gives this has done as much as one turn of the event loop should, and is to be run again. */
export const UNFINISHED = 'unfinished';
const OFFSETS_PER_OPERATION = 4000;

export interface TopicDeletion {
  readonly name: string;
  readonly partitions: readonly { readonly partitionIndex: number }[];
}

export interface OffsetDeleteReply {
  readonly errorCode: ErrorCode;
  readonly topics: { readonly name: string; readonly partitions: { partitionIndex: number; errorCode: ErrorCode }[] }[];
}

type DeletionStep = OffsetDeleteReply | typeof UNFINISHED;
type OffsetPlace = readonly [topicId: string, partitionIndex: number];

/** Takes everything that an empty group has out of the log. Returns whether that is done. */
export function eraseGroup(group: AnyGroup, stored: StoredGroup | undefined): boolean {
  function* places(): Generator<OffsetPlace> {
    for (const [topicId, offsets] of stored?.offsets ?? []) for (const index of offsets.keys()) yield [topicId, index];
  }
  if (!eraseOffsets(group, places())) return false;
  group.dissolve();
  return true;
}

export function deleteOffsets(
  group: AnyGroup,
  stored: StoredGroup | undefined,
  view: ClusterView,
  deletions: readonly TopicDeletion[],
): DeletionStep | Parked<DeletionStep> {
  // Only consumers say which topics they read.
  if (group.state !== 'Empty' && group.protocolType !== CONSUMER_PROTOCOL_TYPE) {
    return { errorCode: ErrorCode.NonEmptyGroup, topics: [] };
  }
  const matching = matchFirst<OffsetDeleteReply>(
    group,
    deletions.map(({ name }) => name),
  );
  if (matching !== undefined) return matching;
  const isSubscribed = group.subscriptionTest();
  const places: OffsetPlace[] = [];
  const topics = deletions.map(({ name, partitions }) => {
    const topic = view.topic(group.key.tenant, name);
    const decide = (partitionIndex: number): ErrorCode => {
      if (topic?.partitions[partitionIndex] === undefined) return ErrorCode.UnknownTopicOrPartition;
      if (isSubscribed(topic)) return ErrorCode.GroupSubscribedToTopic;
      if (stored?.offsets.get(topic.topicId)?.has(partitionIndex)) places.push([topic.topicId, partitionIndex]);
      return ErrorCode.None;
    };
    return {
      name,
      partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode: decide(partitionIndex) })),
    };
  });
  return eraseOffsets(group, places) ? { errorCode: ErrorCode.None, topics } : UNFINISHED;
}

/** Many topics against many patterns take longer than a turn. Undefined if `subscriptionTest` has exact answers. */
export function matchFirst<Reply>(
  group: AnyGroup,
  names: readonly string[],
): Parked<Reply | typeof UNFINISHED> | undefined {
  if (!(group instanceof ConsumerGroup)) return undefined;
  const { key, context } = group;
  const { interests } = group.members;
  const unknown = names
    .flatMap((name) => context.view.topic(key.tenant, name) ?? [])
    .filter((topic) => interests.cover(topic) === undefined);
  if (unknown.length === 0) return undefined;
  const parked = new Parked<Reply | typeof UNFINISHED>();
  function* match(): Work {
    yield* interests.learn(unknown);
    parked.answer(UNFINISHED);
  }
  context.pacer.run(match());
  return parked;
}

function eraseOffsets({ key, context }: AnyGroup, places: Iterable<OffsetPlace>): boolean {
  let count = 0;
  for (const [topicId, partitionIndex] of places) {
    if (count++ === OFFSETS_PER_OPERATION) return false;
    context.write({ kind: 'offset', key, topicId, partitionIndex, value: null });
  }
  return true;
}
