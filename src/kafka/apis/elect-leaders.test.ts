import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { ElectLeaders } from '../../../wire/generated/elect-leaders.js';
import { UNCLEAN_GRACE_MS } from '../../service/move-edits.js';
import { ElectionType } from '../../service/moves.js';
import { electLeaders } from './elect-leaders.js';
import { AdminRig, STRANGER, versionsOf } from './testing/admin-rig.js';

const OTHER_LEADER = { leader: { nodeId: 2, processId: 3 } };

async function start(options: { version?: number; principal?: typeof STRANGER } = {}) {
  const rig = new AdminRig();
  const node = rig.node(1);
  await node.create('a', 2);
  const send = node.client(ElectLeaders, electLeaders, options);
  /** Gives each partition's error code by its index. */
  const elect = async (electionType: number, partitions: number[] | null) => {
    const topicPartitions = partitions && [{ topic: 'a', partitions }];
    const { replicaElectionResults } = await send({ electionType, topicPartitions, timeoutMs: 5000 });
    const results = replicaElectionResults.flatMap(({ partitionResult }) => partitionResult);
    return Object.fromEntries(results.map(({ partitionId, errorCode }) => [partitionId, errorCode]));
  };
  return { rig, send, elect, partition: node.view.topic('default', 'a')!.partitions[0]! };
}

describe('ElectLeaders', () => {
  it.each(versionsOf(ElectLeaders))('v%i answers once the preferred node leads', async (version) => {
    const { rig, elect, partition } = await start({ version });
    await rig.elect(partition, OTHER_LEADER);
    expect(await elect(ElectionType.Preferred, [0, 1, 2])).toEqual({
      0: ErrorCode.None,
      1: ErrorCode.ElectionNotNeeded,
      2: ErrorCode.UnknownTopicOrPartition,
    });
    expect(partition.assignment.leader?.nodeId).toBe(0);
  });

  it('for all partitions, leaves out those that need nothing', async () => {
    const { rig, elect, partition } = await start();
    await rig.elect(partition, OTHER_LEADER);
    expect(await elect(ElectionType.Preferred, null)).toEqual({ 0: ErrorCode.None });
    expect(await elect(ElectionType.Unclean, null)).toEqual({});
  });

  it('says when the preferred node is down, and times out when the leader does not hand over', async () => {
    const { rig, elect, partition } = await start();
    await rig.elect(partition, OTHER_LEADER);
    rig.deadNodeIds.add(0);
    expect(await elect(ElectionType.Preferred, [0])).toEqual({ 0: ErrorCode.PreferredLeaderNotAvailable });
    rig.deadNodeIds.clear();
    rig.elects = false;
    expect(await elect(ElectionType.Preferred, [0])).toEqual({ 0: ErrorCode.RequestTimedOut });
  });

  it('holds an unclean election only with every node alive, and only if an ordinary one does not end', async () => {
    const { rig, elect, partition } = await start();
    await rig.elect(partition, { leader: null });
    rig.deadNodeIds.add(2);
    expect(await elect(ElectionType.Unclean, [0])).toEqual({ 0: ErrorCode.EligibleLeadersNotAvailable });
    rig.deadNodeIds.clear();
    rig.clock.after(UNCLEAN_GRACE_MS / 2, () => void rig.elect(partition));
    expect(await elect(ElectionType.Unclean, [0])).toEqual({ 0: ErrorCode.ElectionNotNeeded });

    await rig.elect(partition, { leader: null });
    const { epoch } = partition.assignment;
    rig.clock.after(UNCLEAN_GRACE_MS + 500, () => {
      if (partition.assignment.epoch > epoch) void rig.elect(partition);
    });
    expect(await elect(ElectionType.Unclean, [0])).toEqual({ 0: ErrorCode.None });
  });

  it('holds no unclean election that would pass over a live copy', async () => {
    const { rig, elect, partition } = await start();
    await rig.elect(partition, { leader: null, nodeIds: [1] });
    expect(await elect(ElectionType.Unclean, [0])).toEqual({ 0: ErrorCode.EligibleLeadersNotAvailable });
  });

  it('refuses an unknown type of election', async () => {
    const { send, elect } = await start();
    expect(await elect(2, [0])).toEqual({ 0: ErrorCode.InvalidRequest });
    expect((await send({ electionType: -1, topicPartitions: null })).errorCode).toBe(ErrorCode.InvalidRequest);
  });

  it("cannot reach another tenant's partition", async () => {
    const { rig, elect, partition } = await start({ principal: STRANGER });
    await rig.elect(partition, OTHER_LEADER);
    expect(await elect(ElectionType.Preferred, [0])).toEqual({ 0: ErrorCode.UnknownTopicOrPartition });
    expect(await elect(ElectionType.Preferred, null)).toEqual({});
  });
});
