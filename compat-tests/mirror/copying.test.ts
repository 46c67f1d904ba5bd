import { once } from 'node:events';
import { cp, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { startNode, waitFor } from '../../scripts/cluster/index.js';
import type { MirrorRecord, SourceAccess } from '../../src/control/mirror-records.js';
import { gapOf } from '../../src/mirror/batches.js';
import { batchBaseOffset, batchEndOffset, BatchField, BatchFlag, Compression, stampBatch } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { CreatePartitions } from '../../wire/generated/create-partitions.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { OffsetForLeaderEpoch } from '../../wire/generated/offset-for-leader-epoch.js';
import { deleteRecords, describeConfig, setConfigs, topicResource } from '../support/admin-requests.js';
import { quorate, quorateJson } from '../support/cli.js';
import { expectExactCopy, mirrorMetric, untilCopied } from '../support/copies.js';
import { STEADY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { asAdmin, call } from '../support/http.js';
import { bootstrapOf, markPromoted, mirrorOf, putMirror, topicRecord } from '../support/mirror-records.js';
import { untilStatus } from '../support/mirrors.js';
import { bodyOf, logBytesOn } from '../support/payloads.js';
import { Probe, succeeded } from '../support/probe.js';
import { batchesIn, fetchFrom, listOffset, recordsIn, SpecialTime, type TopicPartition } from '../support/requests.js';
import { fileDir, useSecuredNode } from '../support/secured-node.js';
import { readCommitted, Transactor } from '../support/transactor.js';
import { probeAs } from '../support/users.js';
import { batchOf, bulkOf, first, range } from '../support/values.js';
import { startScriptedSource } from './scripted-source.js';

const BRISK_TIERS = { 'log.retention.check.interval.ms': 200, 'remote.log.manager.task.interval.ms': 100 };
const { deployment: source, ann } = await useSecuredNode({ ...BRISK_TIERS, 'log.retention.ms': '30d' });
const scratch = await fileDir();
const copy = useDeployment(3, {
  settings: { ...STEADY_LEADERS, ...BRISK_TIERS, 'object.store.url': `file://${scratch}/objects` },
});

/** It is named after its pattern, and lasts as long as the test. */
async function mirror(name: string, rest: Partial<MirrorRecord> = {}, addresses = source.addresses) {
  const record = mirrorOf(addresses, `${name}.*`, rest);
  await putMirror(copy.etcd!, name, record);
  onTestFinished(() => putMirror(copy.etcd!, name, undefined));
  return { revise: (change: Partial<MirrorRecord>) => putMirror(copy.etcd!, name, { ...record, ...change }) };
}

const freshName = () => `${uniqueName('topic')}-`;
const placed = (batch: Buffer, offset: number) => (stampBatch(batch, 0, offset, 3), batch);
const metric = (name: string, of: string, reason?: string) => mirrorMetric(copy.nodes, name, of, reason);
const untilLogged = (text: string) =>
  waitFor(`a node to log ${text}`, () => copy.nodes.some(({ logs }) => logs.some((line) => line.includes(text))));
const untilStopped = (topic: string, reason: string) =>
  waitFor(`${topic} to stop`, async () => {
    expect((await topicRecord(copy.etcd!, topic)).mirror!.stopped).toEqual({ [reason]: [0] });
    return (await metric('stopped_partitions', topic, reason)) === 1;
  });

async function grow(probe: Probe, name: string, count: number): Promise<number> {
  const request = { topics: [{ name, count, assignments: null }], timeoutMs: 30_000 };
  return first((await (await probe.anyClient()).send(CreatePartitions, 3, request)).results).errorCode;
}

async function endOfEpoch({ topic, partition }: TopicPartition, leaderEpoch: number): Promise<number> {
  const { client } = await copy.probe.leader({ topic, partition });
  const reply = await client.send(OffsetForLeaderEpoch, 4, {
    topics: [{ topic, partitions: [{ partition, leaderEpoch }] }],
  });
  return succeeded(first(first(reply.topics).partitions)).endOffset;
}

test('batches, a later start, transactions and large values arrive as they are, through kills on both sides', async () => {
  const to = await source.probe.createTopic(freshName());
  for (const compression of Object.values(Compression))
    await source.probe.append(to, batchOf(['a', 'b', 'c'], { compression }));
  succeeded(await deleteRecords(await source.probe.anyClient(), to, 4));
  await mirror(to.topic);
  await expectExactCopy(source.probe, copy.probe, to);

  const producer = await Transactor.start(source.probe, 2, uniqueName('txn'), 600_000);
  for (const round of range(4)) {
    await producer.write(to, `round ${round}`);
    succeeded({ errorCode: await producer.end(round % 2 === 0) });
    await producer.untilComplete();
  }
  await source.probe.append(to, batchOf([bodyOf(20_000_000), 'small']), batchOf([bodyOf(400_000)]));
  const leader = copy.node((await copy.probe.leader(to)).nodeId);
  await leader.kill();
  await producer.write(to, 'open');
  await source.node(0).restart();
  await source.probe.append(to, batchOf(['behind the open transaction']));
  await expectExactCopy(source.probe, copy.probe, to);
  expect(await logBytesOn(copy.probe, (await copy.probe.leader(to)).nodeId, to)).toBeLessThan(300_000);

  succeeded(await deleteRecords(await source.probe.anyClient(), to, 10));
  await untilCopied(source.probe, copy.probe, to);
});

test('topics, partitions and configs follow, and a topic that is already here is left alone', async () => {
  const prefix = freshName();
  const [taken, later] = [`${prefix}taken`, `${prefix}later`];
  await copy.probe.append(await copy.probe.createTopic(taken), batchOf(['ours']));
  await source.probe.append(await source.probe.createTopic(taken), batchOf(['theirs', 'too']));
  await mirror(prefix, { topics: `(__)?${prefix}.*` });
  await source.probe.createTopic(`__${prefix}internal`);
  await source.probe.createTopic(later, 1, { 'retention.bytes': 5_000_000 });
  const untilConfig = (name: string, value: string) =>
    waitFor(`${name} to follow`, async () => (await topicRecord(copy.etcd!, later)).config[name] === value);
  await untilConfig('retention.bytes', '5000000');
  await copy.probe.waitUntilServed(later);
  const { client } = await copy.probe.leader({ topic: later, partition: 0 });
  expect((await describeConfig(client, topicResource(later), 'retention.ms')).value).toBe(String(30 * 86_400_000));

  succeeded(await setConfigs(await source.probe.anyClient(), topicResource(later), { 'retention.ms': '-1' }));
  succeeded({ errorCode: await grow(source.probe, later, 3) });
  await source.probe.append({ topic: later, partition: 2 }, batchOf(['in the new partition']));
  await untilConfig('retention.ms', '-1');
  await expectExactCopy(source.probe, copy.probe, { topic: later, partition: 2 });
  await waitFor('the conflict to be counted', async () => (await metric('topic_problems', prefix)) === 1);
  expect(await copy.probe.readTexts({ topic: taken, partition: 0 })).toEqual(['ours']);
  await expect(copy.probe.describeTopic(`__${prefix}internal`)).rejects.toThrow('UnknownTopicOrPartition');
});

test("a copy is read-only, and once promoted it goes on with the source's producers and epochs", async () => {
  const to = await source.probe.createTopic(freshName());
  const moved = await source.probe.newProducer();
  const local = await Transactor.start(copy.probe, 1);
  const sent = batchOf(['once'], { ...moved, baseSequence: 0 });
  const { producerId } = await copy.probe.newProducer();
  const underOurId = (text: string) => batchOf([text], { producerId, producerEpoch: 0, baseSequence: 0 });
  await source.probe.append(to, sent, underOurId('theirs'));
  await mirror(to.topic);
  await untilCopied(source.probe, copy.probe, to);

  const { client, nodeId, epoch } = await copy.probe.leader(to);
  const sourceEpoch = (await source.probe.leader(to)).epoch;
  expect(epoch).toBeGreaterThan(sourceEpoch + 1_000_000);
  await waitFor('every node to know the topic', async () => (await local.add(to)) === ErrorCode.PolicyViolation);
  expect([
    (await copy.probe.produce(to, batchOf(['x']))).errorCode,
    await local.produce(to, 'x', 12),
    (await deleteRecords(client, to, 1)).errorCode,
    await grow(copy.probe, to.topic, 2),
    (await setConfigs(client, topicResource(to.topic), { 'retention.ms': '1' })).errorCode,
  ]).toEqual(range(5).map(() => ErrorCode.PolicyViolation));
  const node = copy.node(nodeId);
  const body = { messages: [{ value: 'x' }] };
  const published = await call(node, `POST topics/${to.topic}/messages:publish`, body, {
    headers: await asAdmin(node),
  });
  expect(published).toMatchObject({
    status: 409,
    body: { code: 'PolicyViolation', detail: expect.stringContaining('read-only until mirror') },
  });
  succeeded(await setConfigs(client, topicResource(to.topic), { 'min.insync.replicas': '2' }));
  // A consumer that is ahead of the copy waits for it.
  expect((await fetchFrom(client, to, 50)).errorCode).toBe(ErrorCode.OffsetNotAvailable);
  expect(await endOfEpoch(to, sourceEpoch)).toBeGreaterThan(50);

  await markPromoted(copy.etcd!, to.topic);
  await waitFor('the promotion', async () => (await copy.probe.leader(to)).epoch > epoch + 1000);
  await source.probe.append(to, batchOf(['too late']));
  await copy.probe.append(to, sent, batchOf(['next'], { ...moved, baseSequence: 1 }), underOurId('ours'));
  await waitFor('the coordinator to know', async () => (await local.add(to)) === ErrorCode.None);
  await local.write(to, 'committed');
  succeeded({ errorCode: await local.end(true) });
  await local.untilComplete();
  expect(await readCommitted(copy.probe, to)).toEqual(['once', 'theirs', 'next', 'ours', 'committed']);
  expect(await endOfEpoch(to, sourceEpoch)).toBe(2);
});

test('a partition stops, and says why, if its source truncates it, recreates it or expires what was not copied', async () => {
  const node = await startNode();
  const probe = new Probe([node.address]);
  onTestFinished(() => (probe.close(), node.stop()));
  const names = { shorter: freshName(), diverged: freshName(), recreated: freshName(), expired: freshName() };
  const at = (topic: string) => ({ topic, partition: 0 });
  const all = Object.values(names);
  for (const name of all) await probe.append(await probe.createTopic(name), batchOf(['first']));
  await node.terminate();
  await cp(node.dataDir, join(scratch, 'earlier'), { recursive: true, filter: (path) => !path.endsWith('lock') });
  await node.restart();
  for (const name of [names.shorter, names.diverged]) await probe.append(at(name), batchOf(['lost']));
  for (const name of all) await mirror(name, {}, [node.address]);
  for (const name of all) await untilCopied(probe, copy.probe, at(name));

  await node.kill();
  await waitFor('the risk to show', async () => (await metric('seconds_at_risk', names.shorter)) > 0);
  await rm(node.dataDir, { recursive: true });
  await cp(join(scratch, 'earlier'), node.dataDir, { recursive: true });
  // At another address, so that the mirrors see nothing until all is done.
  const hidden = await startNode({ dataDir: node.dataDir });
  const inside = new Probe([hidden.address]);
  onTestFinished(() => (inside.close(), hidden.stop()));
  await inside.append(at(names.diverged), batchOf(['else']), batchOf(['more']));
  await inside.append(at(names.expired), batchOf(['never seen']), batchOf(['seen']));
  const client = await inside.anyClient();
  succeeded(await deleteRecords(client, at(names.expired), 2));
  await client.send(DeleteTopics, 5, { topicNames: [names.recreated], timeoutMs: 30_000 });
  await inside.append(await inside.createTopic(names.recreated), batchOf(['new']), batchOf(['newer']));
  await hidden.terminate();
  await node.restart();

  await untilStopped(names.shorter, 'truncated');
  await untilStopped(names.diverged, 'truncated');
  await untilStopped(names.recreated, 'recreated');
  await untilStopped(names.expired, 'expired');
  expect(await copy.probe.readTexts(at(names.diverged))).toEqual(['first', 'lost']);
  expect(await copy.probe.readTexts(at(names.expired))).toEqual(['first']);
});

test('a rate holds for the whole cluster, and what waits is counted as at risk', async () => {
  const { topic } = await source.probe.createTopic(freshName(), 3);
  const partitions = await source.probe.partitionsOf(topic);
  for (const to of partitions) await source.probe.append(to, ...range(20).map(() => bulkOf(50_000)));
  const startMs = performance.now();
  const { revise } = await mirror(topic, { bytesPerSecond: 1000 });
  await waitFor('the backlog to show', async () => {
    const records = await metric('records_at_risk', topic);
    return records >= 15 && (await metric('bytes_at_risk', topic)) >= 15 * 50_000;
  });
  // Each leader pays for a fetch after it has come.
  expect(await metric('copied_bytes_total', topic)).toBeLessThan(3 * 65_536 + 2 * (performance.now() - startMs));
  await revise({ bytesPerSecond: undefined });
  for (const to of partitions) await untilCopied(source.probe, copy.probe, to);
  await waitFor('nothing to be at risk', async () => (await metric('records_at_risk', topic)) === 0);
});

test('a source of several brokers is followed as its leaders move, also without the one that was named', async () => {
  const { topic } = await copy.probe.createTopic(freshName(), 3);
  const partitions = await copy.probe.partitionsOf(topic);
  const named = copy.node((await copy.probe.leader(first(partitions))).nodeId);
  const copyMore = async () => {
    for (const to of partitions)
      await waitFor('a write', async () => succeeded(await copy.probe.produce(to, bulkOf(100_000))));
    for (const to of partitions) await expectExactCopy(copy.probe, source.probe, to);
  };
  await quorateJson(source.node(0), `mirror create back --from ${named.address} --topics ${topic}`);
  await copyMore();
  await named.kill();
  await copyMore();
  await quorateJson(source.node(0), 'mirror delete back --delete-topics');
});

test('an unexpected error holds up only its mirror, which says so and then goes on', async () => {
  const [broken, sound] = [await source.probe.createTopic(freshName()), await source.probe.createTopic(freshName())];
  const { revise } = await mirror(broken.topic);
  await mirror(sound.topic);
  await untilCopied(source.probe, copy.probe, broken);
  // Connecting to it throws.
  await revise({ source: { bootstrap: [{ host: '127.0.0.1', port: 70_000 }] } });
  const isFault = (problem: string | null) => problem?.startsWith('An unexpected error: RangeError') === true;
  await untilStatus(
    copy.node(0),
    broken.topic,
    ({ healthy, problems, partitions }) =>
      !healthy && problems.some(isFault) && partitions.some(({ problem }) => isFault(problem)),
  );
  expect(await metric('faults_total', broken.topic)).toBeGreaterThan(0);
  for (const to of [broken, sound]) await source.probe.append(to, batchOf(['meanwhile']));
  await expectExactCopy(source.probe, copy.probe, sound);
  await revise({});
  await expectExactCopy(source.probe, copy.probe, broken);
  await untilStatus(copy.node(0), broken.topic, ({ healthy }) => healthy);
});

test('a tiered topic is read from one store into another, and follows deletions there', async () => {
  const to = await source.probe.createTopic(freshName(), 1, {
    'remote.storage.enable': 'true',
    'local.retention.ms': 1,
  });
  const untilRemote = (probe: Probe) =>
    waitFor('the records to leave the disks', async () => {
      const { client, endOffset } = await probe.leader(to);
      return (await listOffset(client, to, SpecialTime.EarliestLocal, 8)).offset === endOffset;
    });
  const producer = await Transactor.start(source.probe, 2, uniqueName('txn'), 600_000);
  await source.probe.append(to, batchOf(['a', 'b']), batchOf(['c', 'd']), batchOf([bodyOf(400_000)]));
  await producer.write(to, 'aborted');
  succeeded({ errorCode: await producer.end(false) });
  await producer.untilComplete();
  succeeded(await deleteRecords(await source.probe.anyClient(), to, 3));
  await untilRemote(source.probe);
  await mirror(to.topic);
  await untilCopied(source.probe, copy.probe, to);
  await untilRemote(copy.probe);
  // The next leader has no last batch on its disk.
  await copy.node((await copy.probe.leader(to)).nodeId).kill();
  await source.probe.append(to, batchOf(['e']));
  await expectExactCopy(source.probe, copy.probe, to);
  await untilRemote(copy.probe);
  succeeded(await deleteRecords(await source.probe.anyClient(), to, 5));
  await expectExactCopy(source.probe, copy.probe, to);
});

test('every way of logging in works, and no secret is logged', async () => {
  const node = source.node(0);
  const probe = probeAs([node], { ...ann, tenant: 'acme', name: 'ann' });
  const [ca, own] = await Promise.all([ann.truststore, ann.keystore].map((path) => readFile(path, 'utf8')));
  const { username, password, token } = ann;
  const secured = { bootstrap: bootstrapOf([node.addressOf('sasl_ssl')]), tls: { ca } };
  const grant = `Basic ${btoa('client:hush%3A')} grant_type=client_credentials&scope=read`;
  const provider = createServer((request, response) => {
    void text(request).then((body) => {
      response.statusCode = `${request.headers.authorization} ${body}` === grant ? 200 : 401;
      response.end(JSON.stringify(response.statusCode === 200 ? { access_token: token } : {}));
    }, String);
  });
  await once(provider.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (provider.close(), provider.closeAllConnections()));
  const tokenUrl = `http://127.0.0.1:${(provider.address() as AddressInfo).port}/token`;
  const client = { mechanism: 'OAUTHBEARER', tokenUrl, clientId: 'client', scope: 'read' } as const;
  const ways: SourceAccess[] = [
    { ...secured, sasl: { ...client, clientSecret: 'hush:' } },
    ...(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'] as const).map((mechanism) => ({
      ...secured,
      sasl: { mechanism, username, password },
    })),
    { ...secured, sasl: { mechanism: 'OAUTHBEARER', token } },
    { bootstrap: bootstrapOf([node.addressOf('ssl')]), tls: { ca, cert: own, key: own } },
  ];
  const topics = ways.map(freshName);
  for (const [at, way] of ways.entries()) {
    await probe.append(await probe.createTopic(topics[at]!), batchOf(['secured']));
    await mirror(topics[at]!, { source: way });
  }
  await mirror(freshName(), { source: { ...secured, sasl: { mechanism: 'PLAIN', username, password: 'mistyped' } } });
  await mirror(freshName(), { source: { ...ways[0]!, tls: {} } });
  await mirror(freshName(), { source: { ...secured, sasl: { ...client, clientSecret: 'mistyped' } } });
  await mirror(freshName(), { sourceClusterId: 'elsewhere' });
  for (const topic of topics) await untilCopied(probe, copy.probe, { topic, partition: 0 });
  for (const problem of ['refused the login', 'certificate', 'no token (status 401)', 'another cluster than elsewhere'])
    await untilLogged(problem);
  const logged = copy.nodes.flatMap(({ logs }) => logs).join('\n');
  for (const secret of [password, token, 'hush', 'mistyped', 'PRIVATE KEY']) expect(logged).not.toContain(secret);
});

test('a login that one node has encrypted opens on the others, whose admin tokens differ', async () => {
  const probe = probeAs(source.nodes, { ...ann, tenant: 'acme', name: 'ann' });
  const { topic } = await probe.createTopic(freshName(), 3);
  const partitions = await probe.partitionsOf(topic);
  for (const to of partitions) await probe.append(to, batchOf(['sealed']));
  const from = `--from ${source.node(0).addressOf('sasl_ssl')} --tls-ca ${ann.truststore}`;
  const login = `--sasl PLAIN --username ${ann.username} --secret-stdin`;
  const command = `mirror create ${topic} ${from} ${login} --topics ${topic}`;
  expect(await quorate(copy.node(0), command, { input: ann.password })).toMatchObject({ status: 0 });
  onTestFinished(() => putMirror(copy.etcd!, topic, undefined));
  for (const to of partitions) await untilCopied(probe, copy.probe, to);
});

test('an old source with wide holes is copied, and bad bytes from it hold up only their partition', async () => {
  const to = { topic: freshName(), partition: 0 };
  const start = 2 ** 33;
  const { log, address, stop } = await startScriptedSource(to.topic, start, 'compact');
  onTestFinished(stop);
  const offsets = [start, start + 2 ** 32, start + 2 ** 32 + 1];
  const [a, b, c] = offsets.map((offset) => placed(batchOf([String(offset)]), offset));
  log.batches = [a!, b!, Buffer.from(c!).fill(0, c!.length - 3)];
  await mirror(to.topic, {}, [address]);
  await untilLogged('fails its CRC');
  log.garbles = true;
  await untilLogged('a reply is malformed');
  log.garbles = false;
  log.batches = [a!, b!, c!];
  await waitFor('the mended batch', async () => (await copy.probe.endOffset(to)) === offsets[2]! + 1);
  const { client } = await copy.probe.leader(to);
  for (const offset of offsets) {
    const [record] = await recordsIn(batchesIn(succeeded(await fetchFrom(client, to, offset))));
    expect([record!.offset, String(record!.value)]).toEqual([offset, String(offset)]);
  }

  // The source calls this transaction decided, but has no marker for it.
  const producer = { producerId: 1, producerEpoch: 0, baseSequence: 0, flags: BatchFlag.Transactional };
  log.batches.push(placed(batchOf(['undecided'], producer), offsets[2]! + 1));
  await untilStopped(to.topic, 'expired');
});

test('a copy goes on after its last batch was damaged or compacted at the source, and after a promotion timed out', async () => {
  const to = { topic: freshName(), partition: 0 };
  const { log, address, stop } = await startScriptedSource(to.topic, 0);
  onTestFinished(stop);
  const untilEnd = (offset: number) => waitFor('the copy', async () => (await copy.probe.endOffset(to)) === offset);
  const untilProblem = (problem: string) =>
    untilStatus(copy.node(0), to.topic, ({ partitions }) => partitions[0]?.problem?.includes(problem) === true);
  const [a, b, c] = range(3).map((offset) => placed(batchOf([String(offset)]), offset));
  log.batches = [a!];
  const { revise } = await mirror(to.topic, {}, [address]);
  await untilEnd(1);
  log.garbles = true;
  await untilProblem('malformed');
  log.batches = [Buffer.from(a!).fill(1, BatchField.MaxTimestamp, BatchField.MaxTimestamp + 8)];
  log.garbles = false;
  await untilProblem('fails its CRC');
  log.batches = [gapOf(0, 1), b!];
  await untilEnd(2);

  // This source lists no groups, so the promotion gets no further.
  await revise({ isHalted: true, promotion: { stage: 'halted', isForced: false, quietMs: 100 } });
  await untilStatus(copy.node(0), to.topic, ({ partitions }) => partitions[0]?.state === 'halted');
  log.batches.push(c!);
  const { status, stderr } = await quorate(copy.node(0), `mirror promote ${to.topic} --timeout 1ms`);
  expect([status, stderr]).toEqual([1, expect.stringContaining('the time is up, so the promotion is cancelled')]);
  await untilEnd(3);
  const batches = await waitFor('a fetch', async () =>
    batchesIn(succeeded(await fetchFrom((await copy.probe.leader(to)).client, to, 0))),
  );
  expect(batches.map((each) => `${batchBaseOffset(each, 0)}-${batchEndOffset(each, 0)}`)).toEqual([
    '0-1',
    '1-2',
    '2-3',
  ]);
});
