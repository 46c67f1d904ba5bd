import { cp, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import {
  type ClusterOptions,
  type Etcd,
  makeScratchDir,
  removeDir,
  startCluster,
  waitFor,
} from '../../scripts/cluster/index.js';
import { ErrorCode } from '../../wire/errors.js';
import { kafkajsProducer } from '../support/clients/kafkajs.js';
import { QUICK_GROUPS, STEADY_LEADERS, uniqueName } from '../support/deployment.js';
import { Member } from '../support/member.js';
import { Probe, succeeded } from '../support/probe.js';
import { batchesIn, fetchFrom, produce, textsIn } from '../support/requests.js';
import { batchOf, first, range } from '../support/values.js';
import { filesIn, findStored } from './rig/data-files.js';
import { fill, intactOffsets, largeText } from './rig/filled-topic.js';
import { expectLog } from './rig/inspect.js';

const LEASE_MS = 10_000;
/** The lease runs from a node's last contact with etcd, which is a little before etcd stops. */
const LAST_CONTACT_MS = 3000;

async function revisionOf({ endpoints }: Etcd): Promise<number> {
  const response = await fetch(`${first(endpoints)}/v3/kv/range`, { method: 'POST', body: '{"key":"AA=="}' });
  return Number(((await response.json()) as { header: { revision: string } }).header.revision);
}

/** The broker's own reader repairs what it reads, which would disturb a running node. */
async function revisionNotedIn(dataDir: string): Promise<number> {
  return Number(/"storeRevision":(\d+)/.exec(await readFile(join(dataDir, 'identity'), 'latin1'))?.[1]);
}

async function useCluster(options: ClusterOptions) {
  const cluster = await startCluster(options);
  const probe = new Probe(cluster.addresses);
  onTestFinished(() => {
    probe.close();
    return cluster.stop();
  });
  return { ...cluster, probe };
}

test('without etcd clients are served for the lease and no longer, and its return needs no restart', async () => {
  const settings = { ...QUICK_GROUPS, ...STEADY_LEADERS, 'metadata.lease.ms': LEASE_MS };
  const { etcd, nodes, addresses, probe } = await useCluster({ settings });
  const to = await probe.createTopic('leased');
  await probe.append(to, batchOf(['before']));
  const { client } = await probe.leader(to);
  const spare = await Member.connect(probe, 'members');
  const committer = await (await Member.connect(probe, 'committers')).settleAlone();
  const pids = nodes.map((node) => node.pid);

  const tryEverything = async () => {
    const batch = batchOf(['new producer'], { ...(await probe.newProducer()), baseSequence: 0 });
    const written = await produce(client, to, batch);
    const fetched = await fetchFrom(client, to, 0);
    spare.memberId = '';
    const joined = await spare.join();
    if (joined.errorCode === ErrorCode.None) await spare.leave();
    return {
      produce: written.errorCode === ErrorCode.None,
      fetch: batchesIn(fetched).length > 0,
      join: joined.errorCode === ErrorCode.None,
      commit: (await committer.commit(to, 1)) === ErrorCode.None,
    };
  };
  const lost = nodes.map((node) => expectLog(node, 'lost the metadata store'));
  const expired = nodes.map((node) => expectLog(node, 'the metadata lease ran out'));
  const stoppedMs = performance.now();
  await etcd.kill();

  const newcomer = await kafkajsProducer(addresses, { idempotent: true });
  await newcomer.send({ topic: to.topic, messages: [{ value: 'kafkajs' }] });
  for (const notice of lost) await notice();
  expect(await tryEverything()).toEqual({ produce: true, fetch: true, join: true, commit: true });
  await waitFor('serving to stop', async () => {
    await sleep(100);
    return Object.values(await tryEverything()).includes(false);
  });
  expect(performance.now() - stoppedMs).toBeGreaterThan(LEASE_MS - LAST_CONTACT_MS);
  for (const notice of expired) await notice();
  expect(await tryEverything()).toEqual({ produce: false, fetch: false, join: false, commit: false });

  await etcd.restart();
  await waitFor('a write to succeed', async () => succeeded(await probe.produce(to, batchOf(['after']))));
  const texts = await textsIn(await probe.readBatches(to));
  expect([texts[0], texts[1], texts.at(-1)]).toEqual(['before', 'kafkajs', 'after']);
  expect(await probe.committedOffset('committers', to)).toBe(1);
  const member = await (await Member.connect(probe, uniqueName('members'))).settleAlone();
  expect(await member.commit(to, 2)).toBe(ErrorCode.None);
  await probe.createTopic('created-afterwards');
  expect(nodes.map((node) => node.isRunning && node.pid)).toEqual(pids);
});

test('an older or empty etcd stops every node, and nothing is deleted', async () => {
  const directory = await makeScratchDir('etcds');
  onTestFinished(() => removeDir(directory));
  const live = join(directory, 'live');
  const { etcd, nodes, probe } = await useCluster({ etcd: { directory: live } });
  const backUp = async (name: string) => {
    await etcd.kill();
    await cp(live, join(directory, name), { recursive: true });
  };
  const restore = async (name: string | undefined) => {
    await etcd.kill();
    await removeDir(live);
    if (name !== undefined) await cp(join(directory, name), live, { recursive: true });
    await etcd.restart();
  };
  const segmentsOnDisk = async () => {
    const paths = (await Promise.all(nodes.map(({ dataDir }) => filesIn(dataDir, 'segments', '.segment')))).flat();
    return Promise.all(paths.map(async (path) => [path, (await stat(path)).size]));
  };
  const expectAllToStop = async (reason: RegExp) => {
    for (const node of nodes) {
      expect(await node.child.exited).toMatchObject({ code: 1 });
      expect(node.child.tail()).toMatch(reason);
    }
  };

  await backUp('older');
  await etcd.restart();
  const olderRevision = await waitFor('the revision', () => revisionOf(etcd));
  const to = await waitFor('a topic that the backup lacks', () => probe.createTopic(uniqueName('newer')));
  await fill(probe, to, 3);
  for (const { dataDir } of nodes) {
    await waitFor('the last record', () => findStored(dataDir, 'segments', largeText(to, 2)));
    await waitFor('a newer revision to be noted', async () => (await revisionNotedIn(dataDir)) > olderRevision);
  }
  await backUp('current');
  const before = await segmentsOnDisk();
  expect(before).toHaveLength(nodes.length);

  await restore('older');
  await expectAllToStop(/restored from a backup/);
  for (const node of nodes) node.launch();
  await expectAllToStop(/restored from a backup/);
  await restore(undefined);
  for (const node of nodes) node.launch();
  await expectAllToStop(/the metadata store is empty/);
  expect(await segmentsOnDisk()).toEqual(before);

  await restore('current');
  await Promise.all(nodes.map((node) => node.restart()));
  expect(await intactOffsets(probe, to)).toEqual(range(3));
});
