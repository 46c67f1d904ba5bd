import { ErrorCode } from '../../wire/errors.js';
import type { ConsumerGroupDescription } from '../coordinator/groups/consumer/describe.js';
import { type OffsetDeleteReply, type TopicDeletion, UNFINISHED } from '../coordinator/groups/deletion.js';
import { describeRefusal, type GroupDescription, type GroupSummary } from '../coordinator/groups/describe.js';
import { REQUEST_GROUPS_MAX } from '../coordinator/groups/limits.js';
import { GroupMachine } from '../coordinator/groups/machine.js';
import type { OffsetsMachine, OffsetsTopicRecord } from '../coordinator/groups/offsets-machine.js';
import type { GroupKey } from '../coordinator/groups/records.js';
import type { Decision } from '../coordinator/state-machine.js';
import type { Principal } from '../tenancy/principal.js';
import type { GroupRouter, GroupServiceOptions } from './group-router.js';

/** Groups whose deletions share a commit. Each may write thousands of records in that turn of the event loop. */
const DELETIONS_AT_ONCE = 16;

/** What tools do with groups: describing, listing and deleting. Nothing here rejects. */
export class GroupAdmin {
  constructor(
    private readonly router: GroupRouter,
    private readonly options: Pick<GroupServiceOptions, 'access' | 'view' | 'syncView' | 'audit'>,
  ) {}

  describe(principal: Principal, groupIds: readonly string[]): Promise<GroupDescription[]> {
    return this.readEach(principal, groupIds, (machine, key) => machine.describe(key), describeRefusal);
  }

  describeConsumerGroups(principal: Principal, groupIds: readonly string[]): Promise<ConsumerGroupDescription[]> {
    const refusal = (errorCode: ErrorCode, groupId: string): ConsumerGroupDescription => ({ errorCode, groupId });
    const describe = (machine: GroupMachine, key: GroupKey): ConsumerGroupDescription => {
      if (key.groupId === '') return refusal(ErrorCode.InvalidGroupId, '');
      const description = machine.describeConsumerGroup(key);
      const isHidden = ({ topicName }: { topicName: string }): boolean =>
        !this.options.access.allows(principal, 'Describe', 'Topic', topicName);
      if (!description.members?.some(({ assigned, target }) => assigned.some(isHidden) || target.some(isHidden)))
        return description;
      const errorMessage = 'The group reads a topic that the user is not allowed to describe.';
      return { ...refusal(ErrorCode.TopicAuthorizationFailed, key.groupId), errorMessage };
    };
    return this.readEach(principal, groupIds, describe, refusal);
  }

  /** The groups that this node coordinates and the caller may see. Clients ask every node. */
  async list(principal: Principal): Promise<{ errorCode: ErrorCode; groups: GroupSummary[] }> {
    const { tenant } = principal;
    const listings = await Promise.all(
      this.router.partitions().map(({ index }) =>
        this.router.runtime.read<GroupSummary[] | ErrorCode>(
          index,
          ({ groups }) => groups.list(tenant),
          (errorCode) => (errorCode === ErrorCode.NotCoordinator ? [] : errorCode),
        ),
      ),
    );
    const errorCode = listings.find((listing) => typeof listing === 'number');
    if (errorCode !== undefined) return this.router.counted(tenant, { errorCode, groups: [] });
    const groups = listings
      .filter((listing) => typeof listing !== 'number')
      .flat()
      .filter(
        ({ groupId }) =>
          this.options.access.checkEither(principal, 'Describe', 'Describe', 'Group', groupId) === undefined,
      );
    return { errorCode: ErrorCode.None, groups };
  }

  /** A group that is named twice is answered once. */
  async deleteGroups(
    principal: Principal,
    groupIds: readonly string[],
  ): Promise<{ groupId: string; errorCode: ErrorCode }[]> {
    const { tenant } = principal;
    const results = [];
    const unique = [...new Set(groupIds)];
    for (let start = 0; start < unique.length; start += DELETIONS_AT_ONCE) {
      const deletions = unique.slice(start, start + DELETIONS_AT_ONCE).map(async (groupId) => {
        const key = { tenant, groupId };
        const errorCode =
          groupIds.length > REQUEST_GROUPS_MAX
            ? ErrorCode.InvalidRequest
            : (this.options.access.denial(principal, 'Delete', 'Group', groupId) ??
              (await this.writeInSteps(
                key,
                (machine) => machine.deleteGroup(key),
                (refused) => refused,
              )));
        if (errorCode === ErrorCode.None) this.options.audit.record(principal, 'group deleted', { group: groupId });
        return this.router.counted(tenant, { groupId, errorCode });
      });
      results.push(...(await Promise.all(deletions)));
    }
    return results;
  }

  async deleteOffsets(
    principal: Principal,
    groupId: string,
    deletions: readonly TopicDeletion[],
  ): Promise<OffsetDeleteReply> {
    const { access, view, syncView } = this.options;
    const { tenant } = principal;
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): OffsetDeleteReply => ({ errorCode, topics: [] });
    const obstacle =
      access.denial(principal, 'Delete', 'Group', groupId) ?? (groupId === '' ? ErrorCode.InvalidGroupId : undefined);
    if (obstacle !== undefined) return this.router.counted(tenant, refusal(obstacle));
    if (deletions.some(({ name }) => view.topic(tenant, name) === undefined)) await syncView();
    const denied = new Set(deletions.filter(({ name }) => !access.allows(principal, 'Read', 'Topic', name)));
    const allowed = deletions.filter((deletion) => !denied.has(deletion));
    const reply = await this.writeInSteps(key, (machine) => machine.deleteOffsets(key, allowed), refusal);
    for (const { name: topic, partitions } of reply.topics) {
      const deleted = partitions.flatMap((each) => (each.errorCode === ErrorCode.None ? each.partitionIndex : []));
      if (deleted.length > 0)
        this.options.audit.record(principal, 'offsets deleted', { group: groupId, topic, partitions: deleted });
    }
    const errorCode = ErrorCode.TopicAuthorizationFailed;
    for (const { name, partitions } of reply.errorCode === ErrorCode.None ? denied : [])
      reply.topics.push({ name, partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode })) });
    for (const { partitions } of reply.topics)
      for (const partition of partitions) this.router.counted(tenant, partition);
    return this.router.counted(tenant, reply);
  }

  /** A group that is named twice is answered once. */
  private readEach<Reply extends { readonly errorCode: ErrorCode }>(
    principal: Principal,
    groupIds: readonly string[],
    query: (machine: GroupMachine, key: GroupKey) => Reply,
    refusalOf: (errorCode: ErrorCode, groupId: string) => Reply,
  ): Promise<Reply[]> {
    const { tenant } = principal;
    return this.router.bulk.each(tenant, [...new Set(groupIds)], async (groupId) => {
      const key = { tenant, groupId };
      const refusal = (errorCode: ErrorCode): Reply => refusalOf(errorCode, groupId);
      const obstacle =
        groupIds.length > REQUEST_GROUPS_MAX
          ? ErrorCode.InvalidRequest
          : this.options.access.denial(principal, 'Describe', 'Group', groupId);
      if (obstacle !== undefined) return this.router.counted(tenant, refusal(obstacle));
      return this.router.counted(tenant, await this.router.read(key, (machine) => query(machine, key), refusal));
    });
  }

  private async writeInSteps<Reply>(
    key: GroupKey,
    operation: (machine: OffsetsMachine) => Decision<OffsetsTopicRecord, Reply | typeof UNFINISHED>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    for (;;) {
      const reply = await this.router.write(key, (_, whole) => operation(whole), refusal);
      if (reply !== UNFINISHED) return reply;
    }
  }
}
