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
    private readonly options: Pick<GroupServiceOptions, 'view' | 'syncView'>,
  ) {}

  describe({ tenant }: Principal, groupIds: readonly string[]): Promise<GroupDescription[]> {
    return this.readEach(tenant, groupIds, (machine, key) => machine.describe(key), describeRefusal);
  }

  describeConsumerGroups({ tenant }: Principal, groupIds: readonly string[]): Promise<ConsumerGroupDescription[]> {
    const refusal = (errorCode: ErrorCode, groupId: string): ConsumerGroupDescription => ({ errorCode, groupId });
    const describe = (machine: GroupMachine, key: GroupKey): ConsumerGroupDescription =>
      key.groupId === '' ? refusal(ErrorCode.InvalidGroupId, '') : machine.describeConsumerGroup(key);
    return this.readEach(tenant, groupIds, describe, refusal);
  }

  /** The tenant's groups that this node coordinates. Clients ask every node. */
  async list({ tenant }: Principal): Promise<{ errorCode: ErrorCode; groups: GroupSummary[] }> {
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
    return { errorCode: ErrorCode.None, groups: listings.filter((listing) => typeof listing !== 'number').flat() };
  }

  /** A group that is named twice is answered once. */
  async deleteGroups(
    { tenant }: Principal,
    groupIds: readonly string[],
  ): Promise<{ groupId: string; errorCode: ErrorCode }[]> {
    const results = [];
    const unique = [...new Set(groupIds)];
    for (let start = 0; start < unique.length; start += DELETIONS_AT_ONCE) {
      const deletions = unique.slice(start, start + DELETIONS_AT_ONCE).map(async (groupId) => {
        const key = { tenant, groupId };
        const errorCode =
          groupIds.length > REQUEST_GROUPS_MAX
            ? ErrorCode.InvalidRequest
            : await this.writeInSteps(
                key,
                (machine) => machine.deleteGroup(key),
                (refused) => refused,
              );
        return this.router.counted(tenant, { groupId, errorCode });
      });
      results.push(...(await Promise.all(deletions)));
    }
    return results;
  }

  async deleteOffsets(
    { tenant }: Principal,
    groupId: string,
    deletions: readonly TopicDeletion[],
  ): Promise<OffsetDeleteReply> {
    const { view, syncView } = this.options;
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): OffsetDeleteReply => ({ errorCode, topics: [] });
    if (groupId === '') return this.router.counted(tenant, refusal(ErrorCode.InvalidGroupId));
    if (deletions.some(({ name }) => view.topic(tenant, name) === undefined)) await syncView();
    const reply = await this.writeInSteps(key, (machine) => machine.deleteOffsets(key, deletions), refusal);
    for (const { partitions } of reply.topics)
      for (const partition of partitions) this.router.counted(tenant, partition);
    return this.router.counted(tenant, reply);
  }

  /** A group that is named twice is answered once. */
  private readEach<Reply extends { readonly errorCode: ErrorCode }>(
    tenant: string,
    groupIds: readonly string[],
    query: (machine: GroupMachine, key: GroupKey) => Reply,
    refusalOf: (errorCode: ErrorCode, groupId: string) => Reply,
  ): Promise<Reply[]> {
    return Promise.all(
      Array.from(new Set(groupIds), async (groupId) => {
        const key = { tenant, groupId };
        const refusal = (errorCode: ErrorCode): Reply => refusalOf(errorCode, groupId);
        if (groupIds.length > REQUEST_GROUPS_MAX) return this.router.counted(tenant, refusal(ErrorCode.InvalidRequest));
        return this.router.counted(tenant, await this.router.read(key, (machine) => query(machine, key), refusal));
      }),
    );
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
