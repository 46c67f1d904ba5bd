import { setTimeout as sleep } from 'node:timers/promises';
import { type BrokerNode, removeDir } from '../../../scripts/cluster/index.js';
import { expectWritable } from '../clients/marked-record.js';
import { expectProgress, reconcile, untilHealthy } from '../settle.js';
import type { Fault, Stage } from '../stage.js';

async function loseZone(stage: Stage): Promise<string> {
  const node = stage.dice.pick(stage.nodes);
  const member = stage.etcd.members[node.nodeId]!;
  await Promise.all([node.kill(), member.kill()]);
  await expectWritable(stage, stage.othersThan(node));
  await sleep(stage.dice.below(4000));
  await Promise.all([member.restart(), node.restart()]);
  return `node ${node.nodeId} and its etcd member died, and the other zones took writes`;
}

async function killAll(stage: Stage): Promise<string> {
  const withEtcd = stage.dice.pick([false, true]);
  await sleep(stage.dice.below(500));
  await Promise.all([...stage.nodes.map((node) => node.kill()), withEtcd && stage.etcd.kill()]);
  await Promise.all([stage.restartAll(stage.nodes), withEtcd && stage.etcd.restart()]);
  return `every node died at once${withEtcd ? ', and all of etcd' : ''}`;
}

async function restartInTurn(stage: Stage): Promise<string> {
  for (const node of stage.dice.shuffle(stage.nodes)) {
    await stage.stopCleanly(node);
    await node.restart();
  }
  return 'each node stopped cleanly as soon as the one before was ready';
}

async function wipeNode(stage: Stage): Promise<string> {
  const node = stage.dice.pick(stage.nodes);
  await node.kill();
  await removeDir(node.dataDir);
  await node.restart();
  return `node ${node.nodeId} came back empty, ${await expectRebuilt(stage, node)}`;
}

/** With another node gone, a majority is possible only if this one's replicas vote again. */
export async function expectRebuilt(stage: Stage, node: BrokerNode): Promise<string> {
  await untilHealthy(stage);
  await expectProgress(stage);
  await reconcile(stage);
  const other = stage.dice.pick(stage.othersThan(node));
  await other.kill();
  await expectWritable(stage, stage.othersThan(other));
  await other.restart();
  return `was rebuilt, and stood in for node ${other.nodeId}`;
}

export const NODE_FAULTS: readonly Fault[] = [
  { name: 'zone-lost', run: loseZone },
  { name: 'all-killed', run: killAll },
  { name: 'rolling-restart', run: restartInTurn },
  { name: 'node-wiped', run: wipeNode },
];
