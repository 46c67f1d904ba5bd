// Cuts in the network. Clients can always reach every node, which is what makes a cut-off leader dangerous.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BrokerNode } from '../../../scripts/cluster/index.js';
import { expectWritable, MarkedRecord } from '../clients/marked-record.js';
import { expectLog } from '../rig/inspect.js';
import { ETCD, partyOf } from '../rig/network.js';
import { expectProgress } from '../settle.js';
import type { Fault, Stage } from '../stage.js';

const partiesOf = (nodes: readonly BrokerNode[]) => nodes.map(({ nodeId }) => partyOf(nodeId));
const expectToLose = (node: BrokerNode, peer: BrokerNode) => expectLog(node, 'lost a peer', { peer: peer.nodeId });

async function healLater(stage: Stage): Promise<void> {
  await sleep(stage.dice.below(3000));
  stage.network.heal();
}

function isolating(how: string, cut: (stage: Stage, victim: string, others: string[]) => void): Fault['run'] {
  return async (stage) => {
    const { partition, leader } = await stage.pickLeader();
    const others = stage.othersThan(leader);
    const record = await MarkedRecord.prepare(stage, partition, leader);
    const noticed = others.map((other) => expectToLose(other, leader));
    cut(stage, partyOf(leader.nodeId), partiesOf(others));
    assert.equal(await record.sendTo(leader), undefined, 'a leader without a majority acknowledged a write');
    for (const notice of noticed) await notice();
    await expectWritable(stage, others);
    await record.deliver(others);
    await healLater(stage);
    return `node ${leader.nodeId} ${how}, and the others took over`;
  };
}

async function cutOneLink(stage: Stage): Promise<string> {
  const [one, other] = stage.dice.shuffle(stage.nodes) as [BrokerNode, BrokerNode];
  const noticed = [expectToLose(one, other), expectToLose(other, one)];
  stage.network.cut(partyOf(one.nodeId), partiesOf([other]));
  for (const notice of noticed) await notice();
  const bridge = stage.nodes.filter((node) => node !== one && node !== other);
  await expectWritable(stage, [...bridge, one, other]);
  await healLater(stage);
  return `nodes ${one.nodeId} and ${other.nodeId} lost each other, and every partition took writes`;
}

async function cutAllLinks(stage: Stage): Promise<string> {
  const { partition, leader } = await stage.pickLeader();
  const record = await MarkedRecord.prepare(stage, partition, leader);
  const noticed = stage.nodes.flatMap((node) => stage.othersThan(node).map((peer) => expectToLose(node, peer)));
  stage.network.cutOneWay(partiesOf(stage.nodes), partiesOf(stage.nodes));
  for (const notice of noticed) await notice();
  for (const node of stage.nodes)
    assert.equal(await record.sendTo(node), undefined, 'a lone node acknowledged a write');
  await healLater(stage);
  await record.deliver(stage.nodes);
  return 'every node was alone, and none took a write';
}

async function cutFromEtcd(stage: Stage): Promise<string> {
  const [node, doomed] = stage.dice.shuffle(stage.nodes) as [BrokerNode, BrokerNode];
  const lost = expectLog(node, 'lost the metadata store');
  const regained = expectLog(node, 'reached the metadata store again');
  stage.network.cut(partyOf(node.nodeId), [ETCD]);
  await lost();
  await expectProgress(stage);
  // Elections now go on without the node being able to read their results.
  await doomed.restart();
  await healLater(stage);
  await regained();
  return `node ${node.nodeId} served without etcd, and missed a crash of node ${doomed.nodeId}`;
}

export const PARTITION_FAULTS: readonly Fault[] = [
  {
    name: 'partition-whole',
    run: isolating('lost its peers and etcd', ({ network }, victim, others) => network.cut(victim, [...others, ETCD])),
  },
  {
    name: 'partition-from-peers',
    run: isolating('lost its peers but not etcd', ({ network }, victim, others) => network.cut(victim, others)),
  },
  {
    name: 'partition-one-way-out',
    run: isolating('could not be heard', ({ network }, victim, others) => network.cutOneWay([victim], others)),
  },
  {
    name: 'partition-one-way-in',
    run: isolating('could not hear', ({ network }, victim, others) => network.cutOneWay(others, [victim])),
  },
  { name: 'partition-partial', run: cutOneLink },
  { name: 'partition-three-ways', run: cutAllLinks },
  { name: 'partition-from-etcd', run: cutFromEtcd },
];
