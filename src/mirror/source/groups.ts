import { ErrorCode } from '../../../wire/errors.js';
import { ListGroups } from '../../../wire/generated/list-groups.js';
import { OffsetFetch, type OffsetFetchResponse } from '../../../wire/generated/offset-fetch.js';
import { OFFSETS_TOPIC } from '../../service/group-router.js';
import type { SourceClient } from './client.js';
import { checked, SourceError } from './connection.js';
import type { SourcePartition } from './offsets.js';

const GROUPS_PER_REQUEST = 50;
/** The next version names topics by id. */
const BATCHED = { min: 8, max: 9 };

export interface Position extends SourcePartition {
  readonly offset: number;
  readonly metadata: string;
}

export interface SourceGroup {
  readonly groupId: string;
  readonly protocolType: string;
  readonly hasMembers: boolean;
  /** The login may list the group, but not read its offsets. */
  readonly isDenied: boolean;
  /** An open transaction holds offsets of the group. */
  readonly isUnstable: boolean;
  readonly positions: readonly Position[];
}

/** Every group that the login may see, in order of id. Rejects with SourceError rather than leave one out. */
export async function readSourceGroups(client: SourceClient, requireStable = false): Promise<SourceGroup[]> {
  const { topics, brokers } = await client.metadata([OFFSETS_TOPIC]);
  // No broker would list that partition's groups.
  if (topics[0]?.partitions.some(({ leaderId }) => leaderId < 0))
    throw new SourceError('some groups have no coordinator at the source');
  const found = await Promise.all(brokers.map(({ nodeId }) => groupsOn(client, nodeId, requireStable)));
  return found.flat().sort((a, b) => (a.groupId < b.groupId ? -1 : 1));
}

async function groupsOn(client: SourceClient, nodeId: number, requireStable: boolean): Promise<SourceGroup[]> {
  const connection = await client.connection(nodeId);
  const { groups } = checked(ListGroups.name, await connection.send(ListGroups, {}));
  const isBatched = connection.versionOf(OffsetFetch, BATCHED) !== undefined;
  const found: SourceGroup[] = [];
  for (let at = 0; at < groups.length; at += GROUPS_PER_REQUEST) {
    const some = groups.slice(at, at + GROUPS_PER_REQUEST);
    const queries = some.map(({ groupId }) => ({ groupId, topics: null, requireStable }));
    const replies: Pick<OffsetFetchResponse, 'errorCode' | 'topics'>[] = [];
    if (isBatched) {
      const reply = await connection.send(OffsetFetch, { groups: queries, requireStable }, BATCHED);
      for (const { groupId } of some) replies.push(reply.groups.find((each) => each.groupId === groupId)!);
    } else
      replies.push(
        ...(await Promise.all(queries.map((each) => connection.send(OffsetFetch, each, { min: 2, max: 7 })))),
      );
    for (const [place, { groupId, protocolType, groupState }] of some.entries()) {
      const reply = replies[place];
      const isDenied = reply?.errorCode === ErrorCode.GroupAuthorizationFailed;
      const hasNone = isDenied || reply?.errorCode === ErrorCode.GroupIdNotFound;
      const entries = (hasNone ? [] : checked(OffsetFetch.name, reply).topics).flatMap(({ name, partitions }) =>
        partitions.map((each) => ({ topic: name, ...each })),
      );
      found.push({
        groupId,
        protocolType,
        hasMembers: !['', 'Empty', 'Dead'].includes(groupState),
        isDenied,
        isUnstable: entries.some(({ errorCode }) => errorCode === ErrorCode.UnstableOffsetCommit),
        positions: entries
          .filter(({ errorCode, committedOffset }) => errorCode === ErrorCode.None && committedOffset >= 0)
          .map(({ topic, partitionIndex: index, committedOffset: offset, metadata }) => {
            return { topic, index, offset, metadata: metadata ?? '' };
          }),
      });
    }
  }
  return found;
}
