// For these faults the nodes move onto small file systems, and back afterwards.
import assert from 'node:assert/strict';
import { cp, rm, stat, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type BrokerNode, removeDir, waitFor } from '../../../scripts/cluster/index.js';
import { runCommand } from '../../../scripts/tools/command.js';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { commitOffset, produce } from '../../support/requests.js';
import { bulkOf, first } from '../../support/values.js';
import { TOPIC } from '../clients/history.js';
import { expectWritable } from '../clients/marked-record.js';
import { call } from '../rig/call.js';
import { metric } from '../rig/inspect.js';
import { MIB, SmallDisk } from '../rig/small-disk.js';
import { expectProgress, reconcile, untilHealthy } from '../settle.js';
import { type Fault, RESERVE_BYTES, type Stage } from '../stage.js';
import { createScratchTopic, deleteTopic } from './etcd.js';

const NO_WRITES = 3;
const FILL_MS_MAX = 180_000;
/** For the ballast, the three watermarks, and a little to spare. */
const ROOM_BYTES = 5 * RESERVE_BYTES;

type Filler = (stage: Stage, disks: ReadonlyMap<BrokerNode, SmallDisk>) => Promise<() => Promise<unknown>>;

/** The foreign file takes the very last block, so the node's next write really fails. */
const foreignFile: Filler = async (_, disks) => {
  await Promise.all([...disks.values()].map((disk) => disk.leaveFree(0)));
  return () => Promise.all([...disks.values()].map((disk) => disk.removeForeignFile()));
};

const ownData: Filler = async (stage, disks) => {
  const witness = first(stage.nodes);
  const topic = await createScratchTopic(witness);
  const batch = bulkOf(MIB / 2);
  const fillUp = async () => {
    const leader = await stage.leaderOf(0, witness, topic);
    await call(stage.frontOf(leader), async (client) => {
      for (let count = 0; count < 4; count++) await produce(client, { topic, partition: 0 }, batch);
    });
    return isFull([...disks.keys()]);
  };
  await waitFor('the disks to fill', fillUp, FILL_MS_MAX);
  return () => deleteTopic(witness, topic);
};

/** Writes stop once no majority has room, so the last disk of three may never fill. */
async function isFull(nodes: readonly BrokerNode[]): Promise<boolean> {
  const watermarks = await Promise.all(nodes.map((node) => metric(node, 'quorate_disk_watermark')));
  return watermarks.filter((watermark) => watermark === NO_WRITES).length >= Math.min(nodes.length, 2);
}

function filling(filler: Filler, what: string, scope: 'one' | 'all'): Fault['run'] {
  return async (stage) => {
    const victims = scope === 'all' ? stage.nodes : [stage.dice.pick(stage.nodes)];
    const disks = new Map<BrokerNode, SmallDisk>();
    for (const node of victims) disks.set(node, await moveToSmallDisk(stage, node));
    for (const { dataDir } of victims) {
      await waitFor('the ballast', async () => (await stat(join(dataDir, 'reserve'))).size >= RESERVE_BYTES);
    }
    await untilHealthy(stage);

    const makeRoom = await filler(stage, disks);
    if (scope === 'all') await expectRefusals(stage);
    else {
      await waitFor('the last watermark', () => isFull(victims));
      await expectWritable(stage, stage.othersThan(first(victims)));
      await expectProgress(stage);
    }
    await sleep(stage.dice.below(2000));
    await makeRoom();
    await untilHealthy(stage);
    await expectProgress(stage);
    await reconcile(stage);
    for (const [node, disk] of disks) await moveBack(stage, node, disk);
    return scope === 'all'
      ? `${what} filled every disk: writes were refused, commits went on, and writes resumed`
      : `${what} filled the disk of node ${first(victims).nodeId}, and the others carried on`;
  };
}

/** Real producers are refused, but an offset can still be committed. */
async function expectRefusals(stage: Stage): Promise<void> {
  const { wire, nodes } = stage;
  const storageError = errorName(ErrorCode.KafkaStorageError);
  const refusalCount = () =>
    nodes.reduce((sum, { nodeId }) => sum + (wire.tallyOf(nodeId).produceErrors.get(storageError) ?? 0), 0);
  await waitFor('the last watermark', () => isFull(nodes));
  const countBefore = refusalCount();
  await waitFor('producers to be refused', () => refusalCount() > countBefore + 10);
  const groupId = 'while-full';
  const offset = stage.dice.below(1e6);
  const of = { topic: TOPIC, partition: 0 };
  await waitFor('a commit on the full disks', async () => {
    const { nodeId } = await stage.probe.coordinator(groupId);
    const errorCode = await call(stage.frontOf(nodes[nodeId]!), (client) => commitOffset(client, groupId, of, offset));
    return errorCode === ErrorCode.None;
  });
  assert.equal(await stage.probe.committedOffset(groupId, of), offset);
}

async function moveToSmallDisk(stage: Stage, node: BrokerNode): Promise<SmallDisk> {
  await stage.stopCleanly(node);
  await rm(join(node.dataDir, 'reserve'), { force: true });
  const usedBytes = Number.parseInt(await runCommand('du', ['--summarize', '--bytes', node.dataDir]), 10);
  const disk = await SmallDisk.mount(usedBytes + ROOM_BYTES);
  await cp(node.dataDir, disk.dataDir, { recursive: true });
  await removeDir(node.dataDir);
  await symlink(disk.dataDir, node.dataDir);
  await node.restart();
  return disk;
}

async function moveBack(stage: Stage, node: BrokerNode, disk: SmallDisk): Promise<void> {
  await stage.stopCleanly(node);
  await rm(node.dataDir);
  await cp(disk.dataDir, node.dataDir, { recursive: true });
  await disk.unmount();
  await node.restart();
}

export const DISK_FAULTS: readonly Fault[] = [
  { name: 'disk-full-one', run: filling(ownData, 'a topic', 'one') },
  { name: 'disk-full-all', run: filling(ownData, 'a topic', 'all') },
  { name: 'disk-taken-one', run: filling(foreignFile, 'a foreign file', 'one') },
  { name: 'disk-taken-all', run: filling(foreignFile, 'a foreign file', 'all') },
];
