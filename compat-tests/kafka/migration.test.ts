import { open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { makeScratchDir, removeDir, waitFor } from '../../scripts/cluster/index.js';
import { type KafkaCluster, QUICK_START_FLAGS, startKafka } from '../../scripts/cluster/kafka.js';
import { committedBatches } from '../../scripts/cluster/read-committed.js';
import type { CheckReport } from '../../src/mirror/cutover/check.js';
import type { MirrorStatus } from '../../src/mirror/cutover/views.js';
import { batchEndOffset, stampCrc } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { DescribeAcls } from '../../wire/generated/describe-acls.js';
import { splitBatches } from '../../wire/records.js';
import { aclFor, createAcls, EVERY_ACL, setAcls } from '../support/acls.js';
import { deleteRecords } from '../support/admin-requests.js';
import { quorate, quorateJson } from '../support/cli.js';
import type { GroupConsumer } from '../support/clients/client.js';
import { BRISK_KAFKAJS, startKafkajsConsumer } from '../support/clients/kafkajs.js';
import { startLibrdkafkaConsumer } from '../support/clients/librdkafka.js';
import { BRISK_CLEANER, keyedBatch } from '../support/compaction.js';
import { mirrorMetric, untilCopied } from '../support/copies.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from '../support/deployment.js';
import { setOffset, untilOffset, untilStatus, verify, waitsFor } from '../support/mirrors.js';
import { Probe, succeeded } from '../support/probe.js';
import { batchesIn, fetchFrom, listOffset, recordsIn, SpecialTime, type TopicPartition } from '../support/requests.js';
import { Transactor } from '../support/transactor.js';
import { batchOf, range } from '../support/values.js';

const TOPICS = { plain: 2, compacted: 1, trimmed: 1, transactional: 1 };
const COMPACTED = { 'cleanup.policy': 'compact', 'segment.ms': 500, 'min.cleanable.dirty.ratio': 0 };
const PACE_MS = 40;

const target = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS, ...BRISK_CLEANER } });
let kafka: KafkaCluster;
let source: Probe;
let directory: string;

beforeAll(async () => {
  directory = await makeScratchDir('migration');
  const overrides = {
    'log.cleaner.backoff.ms': '200',
    'log.cleaner.dedupe.buffer.size': '4000000',
    'offsets.topic.num.partitions': '2',
    'transaction.state.log.num.partitions': '1',
    'group.initial.rebalance.delay.ms': '0',
    'broker.heartbeat.interval.ms': '500',
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'super.users': 'User:ANONYMOUS',
    'sasl.enabled.mechanisms': 'PLAIN',
    'listener.name.sasl_plaintext.plain.sasl.jaas.config':
      'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="secret";',
  };
  kafka = await startKafka({
    nodeCount: 1,
    overrides,
    directory,
    moreListeners: ['sasl_plaintext'],
    jvmFlags: ['-Xmx512m', ...QUICK_START_FLAGS],
  });
  source = new Probe(kafka.addresses);
});
afterAll(async () => {
  source?.close();
  await kafka?.stop();
  await removeDir(directory);
});

const at = (topic: string, partition = 0): TopicPartition => ({ topic, partition });
const partitionsOf = (topic: keyof typeof TOPICS) => range(TOPICS[topic]).map((partition) => at(topic, partition));
const NAMES = Object.keys(TOPICS) as (keyof typeof TOPICS)[];

/** Writes to every topic. What fails is simply left: Kafka's log says what was written. */
function startLoad() {
  const counts = [0, 0, 0, 0];
  let isStopping = false;
  let producer: Transactor | undefined;
  const write = async (to: TopicPartition, batch: Buffer) => succeeded(await source.produce(to, batch));
  const steps: ((count: number) => Promise<unknown>)[] = [
    (count) =>
      write(at('plain', count % 2), batchOf([`plain-${count}`, 'more'], { compression: count % 3 === 2 ? 1 : 0 })),
    (count) => write(at('compacted'), keyedBatch([`k${count % 7}=${count}`, `once${count}=x`, `k${(count * 3) % 11}`])),
    (count) => write(at('trimmed'), batchOf([`trimmed-${count}`])),
    async (count) => {
      const own = producer ?? (await Transactor.start(source, 1, 'load'));
      producer = undefined;
      await own.write(at('transactional'), `transactional-${count}`);
      succeeded({ errorCode: await own.end(count % 3 !== 0) });
      // `untilComplete` would poll a connection that a kill has closed until its time ran out.
      while (!succeeded(await own.describe()).transactionState.startsWith('Complete')) await sleep(10);
      producer = own;
    },
  ];
  const running = steps.map(async (step, index) => {
    // It ends on a success, which leaves no transaction open.
    for (let hasFailed = false; !isStopping || (hasFailed && kafka.nodes[0]!.isRunning); await sleep(PACE_MS))
      hasFailed = await step(counts[index]!).then(
        () => !++counts[index]!,
        () => true,
      );
  });
  onTestFinished(() => void (isStopping = true));
  return {
    async progress() {
      const goals = counts.map((count) => count + 6);
      await waitFor('the load', () => counts.every((count, index) => count >= goals[index]!), 120_000);
    },
    async stop() {
      isStopping = true;
      await Promise.all(running);
    },
  };
}

/** `OFFSET VALUE` of each committed record. */
async function committedIn(probe: Probe, of: TopicPartition): Promise<string[]> {
  const { client, endOffset } = await probe.leader(of);
  const found: string[] = [];
  for (let { offset } = succeeded(await listOffset(client, of, SpecialTime.Earliest)); offset < endOffset;) {
    const reply = succeeded(await fetchFrom(client, of, offset, { isolationLevel: 1 }));
    const batches = batchesIn(reply);
    for (const record of await recordsIn(committedBatches(batches, reply.abortedTransactions ?? [])))
      if (record.offset >= offset) found.push(`${record.offset} ${String(record.value)}`);
    offset = batchEndOffset(batches.at(-1)!, 0);
  }
  return found;
}

/** Changes one letter in Kafka's first batch of plain/0, or changes it back, and keeps the CRC right. */
async function flipLetter(): Promise<void> {
  const folder = join(directory, 'node-0', 'plain-0');
  const segment = (await readdir(folder)).filter((name) => name.endsWith('.log')).sort()[0]!;
  const file = await open(join(folder, segment), 'r+');
  const batch = splitBatches(await file.readFile())[0]!;
  batch[batch.indexOf('lain-')! - 1]! ^= 0x20;
  stampCrc(batch);
  await file.write(batch, 0, batch.length, 0);
  await file.close();
}

function startGroups(addresses: readonly string[]): Promise<GroupConsumer[]> {
  return Promise.all(
    NAMES.flatMap((topic) => [
      startKafkajsConsumer({ addresses, topic, groupId: `kafkajs-${topic}` }, BRISK_KAFKAJS),
      startLibrdkafkaConsumer({ addresses, topic, groupId: `librdkafka-${topic}` }, { 'auto.commit.interval.ms': 200 }),
    ]),
  );
}

test(
  'groups move from Kafka under load and through kills, and miss and repeat nothing',
  { timeout: 480_000 },
  async () => {
    const node = target.node(2);
    for (const topic of NAMES) await source.createTopic(topic, TOPICS[topic], topic === 'compacted' ? COMPACTED : {});
    await source.createTopic('left-behind');
    await source.append(at('plain'), batchOf(['plain-first']));
    const load = startLoad();
    await load.progress();
    const trim = async (offset: number) =>
      succeeded(await deleteRecords((await source.leader(at('trimmed'))).client, at('trimmed'), offset));
    await trim(3);

    const terms = `--from ${kafka.addresses.join()} --topics ${NAMES.join('|')}`;
    const checked = await quorateJson<CheckReport>(node, `mirror check ${terms}`);
    expect(checked).toMatchObject({ topics: 4, partitions: 5, canFence: false });
    const warnings = checked.findings.map(({ message }) => message).join('\n');
    expect(warnings).toMatch(/Not selected: left-behind.*cannot be fenced.*must restart: load/s);
    await quorateJson(node, `mirror create move ${terms}`);
    await untilStatus(
      node,
      'move',
      ({ partitions }) => partitions.filter(({ endOffset }) => endOffset > 0).length === 5,
    );
    expect((await target.probe.produce(at('plain'), batchOf(['early']))).errorCode).toBe(ErrorCode.PolicyViolation);

    // Node 0 is the controller.
    await Promise.all([target.node(0).kill(), kafka.nodes[0]!.kill()]);
    await Promise.all([target.node(0).restart(), kafka.nodes[0]!.restart()]);
    await load.progress();
    await target.node(1).kill();
    await load.progress();
    await target.node(1).restart();
    // Kafka may have forgotten the first deletion.
    await trim(5);

    // Kafka makes its offsets topic on demand, and kafkajs looks for a coordinator only a few times.
    await source.coordinator('idle');
    const before = await startGroups(kafka.addresses);
    const hasReadEverywhere = ({ messages }: GroupConsumer, index: number) =>
      new Set(messages.map(({ partition }) => partition)).size === TOPICS[NAMES[index >> 1]!];
    await waitFor('every group to read', () => before.every(hasReadEverywhere), 120_000);
    const live = await verify(node, 'move');
    expect(live).toMatchObject({ discrepancies: [], partitions: 5 });
    expect(live.records).toBeGreaterThan(50);
    await Promise.all(before.map((member) => member.stop()));
    await load.progress();

    await setOffset(source, 'idle', at('plain'), 1);
    await untilOffset(target.probe, 'idle', at('plain'), 1);
    await setOffset(target.probe, 'idle', at('plain'), 2);
    await flipLetter();
    expect((await verify(node, 'move')).discrepancies).toMatchObject([
      { kind: 'different', topic: 'plain', partition: 0, offset: 0, group: null },
      { kind: 'different', topic: 'plain', partition: 0, offset: 1, group: 'idle' },
    ]);
    await flipLetter();

    const straggler = await Transactor.start(source, 1, 'straggler', 600_000);
    await straggler.write(at('transactional'), 'last');
    await load.stop();
    await quorateJson(node, 'mirror promote move --quiet 1s --no-wait');
    await untilStatus(node, 'move', waitsFor('Open transactions: transactional/0'));
    succeeded({ errorCode: await straggler.end(true) });
    const { promotion } = await quorateJson<MirrorStatus>(target.node(1), 'mirror promote move --quiet 1s');
    expect(promotion?.outcome).toMatchObject({
      missingRecords: 0,
      abortedTransactions: 0,
      hasFinalOffsets: true,
      notes: ['These groups have read here already, and go on from their own positions: idle.'],
    });
    expect(await verify(node, 'move')).toMatchObject({ discrepancies: [], positions: 10, movedPositions: 1 });

    const expected = new Map<string, string[]>();
    for (const of of NAMES.flatMap(partitionsOf)) {
      await untilCopied(source, target.probe, of);
      const endOffset = await source.endOffset(of);
      expect(await target.probe.produce(of, keyedBatch(['end=here']))).toMatchObject({
        errorCode: 0,
        baseOffset: endOffset,
      });
      expected.set(`${of.topic}/${of.partition}`, [...(await committedIn(source, of)), `${endOffset} here`]);
    }
    const after = await startGroups(target.addresses);
    for (const [index, member] of after.entries()) {
      const topic = NAMES[index >> 1]!;
      const ends = () => member.messages.filter(({ key }) => key === 'end').length;
      await waitFor(`member ${index} to reach the end`, () => ends() === TOPICS[topic], 120_000);
      expect(member.messages.length).toBeGreaterThan(TOPICS[topic]);
      for (const { partition } of partitionsOf(topic)) {
        const read = [...before[index]!.messages, ...member.messages].filter((each) => each.partition === partition);
        const texts = read.map(({ offset, value }) => `${offset} ${String(value)}`);
        const kept = expected.get(`${topic}/${partition}`)!;
        expect(read.filter(({ offset }, place) => offset <= (read[place - 1]?.offset ?? -1))).toEqual([]);
        if (topic !== 'compacted') expect(texts).toEqual(kept);
        else {
          // Either side may have removed any record but the last of its key.
          const lasting = (text: string) => /(x|here)$/.test(text);
          expect(texts.filter(lasting)).toEqual(kept.filter(lasting));
        }
      }
    }

    await source.append(at('trimmed'), batchOf(['late', 'later']));
    await untilStatus(node, 'move', ({ strandedRecords }) => strandedRecords === 2);
    await waitFor('the metric', async () => (await mirrorMetric(target.nodes, 'stranded_records', 'move')) === 2);
    expect(await quorate(node, 'mirror status move')).toMatchObject({
      status: 3,
      stdout: expect.stringContaining('The source has 2 records that this cluster lacks') as string,
    });
  },
);

test("Kafka's ACLs of every kind are copied, and follow a deletion", async () => {
  const guarded = await source.createTopic('guarded');
  const admin = (await source.leader(guarded)).client;
  const lasting = [
    aclFor('ann', 'Read', 'Topic', 'guarded'),
    aclFor('ann', 'Write', 'Topic', 'guard', { patternType: 'Prefixed', permission: 'Deny', host: '10.1.2.3' }),
    aclFor('ann', 'All', 'Group', '*'),
    aclFor('ann', 'IdempotentWrite', 'Cluster'),
    aclFor('ann', 'Write', 'TransactionalId', 'pay-', { patternType: 'Prefixed' }),
    aclFor('CN=Zoë,O=Acme', 'CreateTokens', 'User', 'User:ann'),
    aclFor('ann', 'Describe', 'DelegationToken', 'token'),
  ];
  const passing = aclFor('bob', 'Read', 'Topic', 'guarded');
  await createAcls(admin, ...lasting, passing, aclFor('cid', 'Read', 'Topic', 'unselected'));
  await quorateJson(target.node(0), `mirror create acls --from ${kafka.addresses.join()} --topics guarded --acls`);
  const here = await target.probe.connect(0);
  const untilAcls = (expected: readonly object[]) =>
    waitFor(`${expected.length} ACLs`, async () => {
      const found = succeeded(await here.send(DescribeAcls, 3, EVERY_ACL)).resources.flatMap(
        ({ acls, patternType, ...rest }) => acls.map((acl) => ({ ...rest, ...acl, resourcePatternType: patternType })),
      );
      expect(new Set(found)).toEqual(new Set(expected));
      return true;
    });
  await untilAcls([...lasting, passing]);
  await setAcls(admin, 'bob', []);
  await untilAcls(lasting);

  // A login without rights on the cluster is told so, and is not left waiting for an answer.
  const login = `--from ${kafka.addressesOf('sasl_plaintext').join()} --sasl PLAIN --username ann --secret-stdin`;
  const { stdout } = await quorate(target.node(0), `mirror check ${login} --topics guarded`, { input: 'secret' });
  expect(stdout).toMatch(/^warning +users +Could not be checked: .*ClusterAuthorizationFailed/m);
});
