// A write, cut short at each step of its way. Cuts in the network hold it at the step until the leader is dead.
import assert from 'node:assert/strict';
import { waitFor } from '../../../scripts/cluster/index.js';
import { WireClient } from '../../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../../wire/errors.js';
import { Produce } from '../../../wire/generated/produce.js';
import { LIBRARIES, TOPIC } from '../clients/history.js';
import { expectWritable, MarkedRecord } from '../clients/marked-record.js';
import { readOffsets } from '../clients/observer.js';
import { findStored } from '../rig/data-files.js';
import { partyOf } from '../rig/network.js';
import { produceErrorCodes } from '../rig/wire-record.js';
import { expectProgress } from '../settle.js';
import type { Fault, Stage } from '../stage.js';

const LOST_REPLIES_PER_LIBRARY = 3;

async function prepareWrite(stage: Stage) {
  const { partition, leader } = await stage.pickLeader();
  const followers = stage.dice.shuffle(stage.othersThan(leader));
  return {
    partition,
    leader,
    followers,
    record: await MarkedRecord.prepare(stage, partition, leader),
    fromOffset: await stage.probe.endOffset({ topic: TOPIC, partition }),
    leaderParty: partyOf(leader.nodeId),
    followerParties: followers.map(({ nodeId }) => partyOf(nodeId)),
    async killLeader() {
      await leader.kill();
      stage.network.loseHeld(partyOf(leader.nodeId));
      stage.network.heal();
    },
  };
}

async function killBeforeReplication(stage: Stage): Promise<string> {
  const write = await prepareWrite(stage);
  const { leader, followers, record, leaderParty } = write;
  stage.network.cutOneWay([leaderParty], write.followerParties);
  const attempt = record.sendTo(leader);
  await waitFor('the leader to send the record', () => stage.network.isHolding(leaderParty, record.value));
  await waitFor('the leader to store the record', () => findStored(leader.dataDir, 'journal', record.value));
  await write.killLeader();

  assert.equal(await attempt, undefined, 'a record was acknowledged at one copy');
  assert(!(await record.isServedBy(followers, write.fromOffset)), 'the record reached a follower');
  await record.deliver(followers);
  await leader.restart();
  return `node ${leader.nodeId} died with the only copy of a record`;
}

async function killAfterCommit(stage: Stage): Promise<string> {
  const write = await prepareWrite(stage);
  const { leader, followers, record, leaderParty } = write;
  stage.network.cutOneWay([leaderParty], write.followerParties.slice(0, 1));
  const offset = await record.deliver([leader]);
  assert(stage.network.isHolding(leaderParty, record.value), 'the record reached both followers');
  await write.killLeader();

  assert(await record.isServedBy(followers, offset), 'the new leader lacks an acknowledged record');
  await leader.restart();
  return `node ${leader.nodeId} died once a bare majority held a record`;
}

async function killBeforeReply(stage: Stage): Promise<string> {
  const write = await prepareWrite(stage);
  const { leader, followers, record } = write;
  stage.network.cutOneWay(write.followerParties, [write.leaderParty]);
  const attempt = record.sendTo(leader);
  for (const { dataDir } of followers) {
    await waitFor('a follower to store the record', () => findStored(dataDir, 'journal', record.value));
  }
  await write.killLeader();

  assert.equal(await attempt, undefined, 'a record was acknowledged that no follower had confirmed');
  assert(await record.isServedBy(followers, write.fromOffset), 'the new leader lacks what a majority held');
  const offset = await record.deliver(followers);
  await leader.restart();
  return `node ${leader.nodeId} died without replying, and the retry got offset ${offset}`;
}

async function loseAcknowledgements(stage: Stage): Promise<string> {
  const { tap, wire, nodes } = stage;
  const duplicateCount = () => nodes.reduce((sum, { nodeId }) => sum + wire.tallyOf(nodeId).duplicates.min, 0);
  let expectedCount = duplicateCount();
  for (const library of LIBRARIES) {
    let lostCount = 0;
    tap.losesReply = (request, reply) => {
      if (request.apiKey !== Produce.key || request.clientId !== library) return false;
      const isLost = lostCount < LOST_REPLIES_PER_LIBRARY && produceErrorCodes(request, reply).includes(ErrorCode.None);
      if (isLost) lostCount++;
      return isLost;
    };
    expectedCount += LOST_REPLIES_PER_LIBRARY;
    await waitFor(
      `${library} to retry what was stored`,
      () => lostCount === LOST_REPLIES_PER_LIBRARY && duplicateCount() >= expectedCount,
    );
    await expectProgress(stage);
    expectedCount = duplicateCount();
  }
  tap.losesReply = undefined;
  return `each library lost ${LOST_REPLIES_PER_LIBRARY} acknowledgements and sent the batches again`;
}

async function freezeLeader(stage: Stage): Promise<string> {
  const { leader, followers, record } = await prepareWrite(stage);
  const writer = await WireClient.connect(stage.frontOf(leader));
  const reader = await WireClient.connect(leader.address);
  leader.freeze();
  await expectWritable(stage, followers);

  // These wait in its sockets, and are read while it still believes that it leads. The checkers judge the answers.
  const answers = Promise.all([record.sendOn(writer), readOffsets(reader, stage.history)]);
  await waitFor('the write to reach the frozen node', () => stage.tap.hasUnansweredProduce);
  leader.thaw();
  const [offset] = await answers;
  for (const client of [writer, reader]) client.close();
  await record.deliver(stage.nodes);
  return `node ${leader.nodeId} woke deposed, and ${offset === undefined ? 'refused a write' : 'took a write once re-elected'}`;
}

export const LEADER_FAULTS: readonly Fault[] = [
  { name: 'leader-killed-before-replication', run: killBeforeReplication },
  { name: 'leader-killed-after-commit', run: killAfterCommit },
  { name: 'leader-killed-before-reply', run: killBeforeReply },
  { name: 'acknowledgement-lost', run: loseAcknowledgements },
  { name: 'leader-frozen', run: freezeLeader },
];
