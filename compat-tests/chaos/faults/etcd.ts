import assert from 'node:assert/strict';
import { type BrokerNode, waitFor } from '../../../scripts/cluster/index.js';
import { CreateTopics } from '../../../wire/generated/create-topics.js';
import { DeleteTopics } from '../../../wire/generated/delete-topics.js';
import { succeeded } from '../../support/probe.js';
import { first } from '../../support/values.js';
import { expectWritable } from '../clients/marked-record.js';
import { call, metadataOf } from '../rig/call.js';
import { expectLog } from '../rig/inspect.js';
import { ETCD, partyOf } from '../rig/network.js';
import { expectProgress } from '../settle.js';
import type { Fault, Stage } from '../stage.js';

const ADMIN_TIMEOUT_MS = 30_000;
let topicCount = 0;

/** Resolves to the new topic's name. */
export async function createScratchTopic(through: BrokerNode, numPartitions = 1): Promise<string> {
  const name = `scratch-${topicCount++}`;
  const request = { topics: [{ name, numPartitions, replicationFactor: -1 }], timeoutMs: ADMIN_TIMEOUT_MS };
  const reply = await call(through.address, (client) => client.send(CreateTopics, 7, request), ADMIN_TIMEOUT_MS);
  succeeded(first(reply.topics));
  return name;
}

export async function deleteTopic(through: BrokerNode, name: string): Promise<void> {
  const request = { topicNames: [name], timeoutMs: ADMIN_TIMEOUT_MS };
  const reply = await call(through.address, (client) => client.send(DeleteTopics, 5, request), ADMIN_TIMEOUT_MS);
  succeeded(first(reply.responses));
}

function outage(state: string, begin: (stage: Stage) => unknown, end: (stage: Stage) => unknown): Fault['run'] {
  return async (stage) => {
    const lost = stage.nodes.map((node) => expectLog(node, 'lost the metadata store'));
    const regained = stage.nodes.map((node) => expectLog(node, 'reached the metadata store again'));
    await begin(stage);
    for (const notice of lost) await notice();
    await expectWritable(stage, stage.nodes);
    await expectProgress(stage);
    await end(stage);
    for (const notice of regained) await notice();
    return `clients and new producers carried on while etcd was ${state}`;
  };
}

async function restartDuringElection(stage: Stage): Promise<string> {
  const { leader } = await stage.pickLeader();
  await Promise.all([stage.etcd.kill(), leader.kill()]);
  await stage.etcd.restart();
  await expectWritable(stage, stage.othersThan(leader));
  await leader.restart();
  return `etcd restarted as node ${leader.nodeId} died, and the election followed`;
}

async function compactUnderWatch(stage: Stage): Promise<string> {
  const [node, other] = stage.dice.shuffle(stage.nodes) as [BrokerNode, BrokerNode];
  const post = async (path: string, body: object) => {
    const url = `${first(stage.etcd.endpoints)}/v3/kv/${path}`;
    const response = await fetch(url, { method: 'POST', body: JSON.stringify(body) });
    return (await response.json()) as { header: { revision: string }; error?: string };
  };
  const key = Buffer.from('any').toString('base64');
  const revisionNow = async () => Number((await post('range', { key })).header.revision);
  const doomed = await createScratchTopic(node);
  await stage.probe.waitUntilInSync(doomed);

  const lost = expectLog(node, 'no connection to etcd');
  stage.network.cut(partyOf(node.nodeId), [ETCD]);
  const seenRevision = await revisionNow();
  await lost();
  await deleteTopic(other, doomed);
  const created = await createScratchTopic(other);
  const revision = await revisionNow();
  await post('compaction', { revision, physical: true });
  assert.match((await post('range', { key, revision: seenRevision })).error ?? '', /compacted/);
  stage.network.loseHeld(ETCD);
  stage.network.heal();

  await waitFor(`node ${node.nodeId} to learn what it missed`, async () => {
    const names = (await metadataOf(node.address)).topics.map(({ name }) => name);
    return names.includes(created) && !names.includes(doomed);
  });
  await deleteTopic(other, created);
  return `node ${node.nodeId} missed revisions ${seenRevision} to ${revision}, which were compacted, and caught up`;
}

export const ETCD_FAULTS: readonly Fault[] = [
  {
    name: 'etcd-down',
    run: outage(
      'down',
      ({ etcd }) => etcd.kill(),
      ({ etcd }) => etcd.restart(),
    ),
  },
  {
    name: 'etcd-frozen',
    run: outage(
      'frozen',
      ({ etcd }) => etcd.freeze(),
      ({ etcd }) => etcd.thaw(),
    ),
  },
  { name: 'etcd-restarted', run: restartDuringElection },
  { name: 'etcd-compacted', run: compactUnderWatch },
];
