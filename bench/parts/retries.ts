// How much 100,000 waiting records slow the healthy keys of their partitions. docs/retries.md describes the method.
import { Kafka, logLevel } from 'kafkajs';
import { call } from '../../compat-tests/support/http.js';
import { Probe } from '../../compat-tests/support/probe.js';
import { range } from '../../compat-tests/support/values.js';
import { type BrokerNode, startCluster, waitFor } from '../../scripts/cluster/index.js';
import { withRetries } from '../../src/kafkajs/index.js';
import { encodeBatch } from '../../wire/records.js';
import type { Part, Row } from '../part.js';

const TOPIC = 'orders';
const PARTITION_COUNT = 2;
const WAITING_COUNT = 100_000;
const PAUSED_KEY_COUNT = 10_000;
const HEALTHY_KEY_COUNT = 50_000;
const TRIAL_RECORDS = 100_000;
const BATCH_RECORDS = 500;
const WAITING_VALUE_BYTES = 1000;
/** Of a trial's records, `sickPercent` have a paused key. */
const CASES = [0, 1].flatMap((sickPercent) => [1000, 100].map((valueBytes) => ({ valueBytes, sickPercent })));

interface Message {
  topic: string;
  partition: number;
  offset: number;
  key: string;
}

/** Reads `count` records, and gives the milliseconds that took. */
type Drain = (group: string, count: number) => Promise<number>;

export const run: Part = async ({ cli, options }, onProgress) => {
  if (!options.systems.includes('quorate')) return [];
  const cluster = await startCluster({
    cli,
    settings: { 'group.initial.rebalance.delay.ms': 0 },
    args: options.settings.flatMap((each) => ['--set', each]),
  });
  const probe = new Probe(cluster.addresses);
  const rows: Row[] = [];
  try {
    await probe.createTopic(TOPIC, PARTITION_COUNT);
    // One coordinator for both, so that they differ in nothing but what waits.
    const { nodeId } = await probe.coordinator('burdened');
    let free = 'free';
    while ((await probe.coordinator(free)).nodeId !== nodeId) free += '-';
    const node = cluster.nodes[nodeId]!;
    const members = new Map([free, 'burdened'].map((group) => [group, new HttpMember(node, group)]));

    await fill(probe, WAITING_COUNT, WAITING_VALUE_BYTES, sickKeyOf);
    let waitingCount = WAITING_COUNT;
    await members.get('burdened')!.failEverything();
    await members.get(free)!.drain(WAITING_COUNT);

    const clients: [string, Drain][] = [
      ['HTTP', (group, count) => members.get(group)!.drain(count)],
      ['kafkajs', (group, count) => drainWithKafkajs(node, group, count)],
    ];
    for (const [client, drain] of clients) {
      if (client === 'kafkajs') for (const member of members.values()) await member.leave();
      for (const { valueBytes, sickPercent } of CASES) {
        const healthyCount = TRIAL_RECORDS * (1 - sickPercent / 100);
        const pairs: number[][] = [];
        // The first is a warm-up.
        for (const trial of range(options.isQuick ? 4 : 8)) {
          await fill(probe, TRIAL_RECORDS, valueBytes, (at) =>
            at % 100 < sickPercent ? sickKeyOf(at) : `well-${at % HEALTHY_KEY_COUNT}`,
          );
          waitingCount += TRIAL_RECORDS - healthyCount;
          const pair: number[] = [];
          for (const at of trial % 2 === 0 ? [0, 1] : [1, 0])
            pair[at] =
              (1000 * healthyCount) / (await (at === 0 ? drain(free, TRIAL_RECORDS) : drain('burdened', healthyCount)));
          if (trial > 0) pairs.push(pair);
        }
        const name = `${client}, ${valueBytes} B, ${sickPercent}% to paused keys`;
        rows.push(
          { name: `${name}, nothing waits`, unit: 'records/s', quorate: median(pairs.map((pair) => pair[0]!)) },
          { name: `${name}, 100,000 wait`, unit: 'records/s', quorate: median(pairs.map((pair) => pair[1]!)) },
          {
            name: `${name}, slower by`,
            unit: '%',
            quorate: median(pairs.map((pair) => 100 * (1 - pair[1]! / pair[0]!))),
          },
        );
        onProgress(rows);
      }
    }
    if ((await waitingIn(node)) !== waitingCount) throw new Error('the records did not wait to the end');
    rows.push(
      ...(await timeFailover(
        node,
        cluster.nodes.find((other) => other !== node)!,
        free,
      )),
    );
  } finally {
    probe.close();
    await cluster.stop();
  }
  return rows;
};

function sickKeyOf(at: number): string {
  return `sick-${at % PAUSED_KEY_COUNT}`;
}

/** From the kill of both groups' coordinator until each is served again. */
async function timeFailover(coordinator: BrokerNode, survivor: BrokerNode, free: string): Promise<Row[]> {
  const startMs = performance.now();
  await coordinator.kill();
  const time = async (name: string, group: string): Promise<Row> => {
    await waitFor(group, async () => (await call(survivor, `GET groups/${group}/redrives`)).status === 200);
    return { name: `Failover, ${name}`, unit: 'ms', quorate: performance.now() - startMs };
  };
  return Promise.all([time('nothing waits', free), time('100,000 wait', 'burdened')]);
}

class HttpMember {
  private claim = {};

  constructor(
    private readonly node: BrokerNode,
    private readonly group: string,
  ) {}

  async drain(count: number): Promise<number> {
    let startMs = performance.now();
    for (let left = count; left > 0;) {
      const messages = await this.fetch();
      if (messages.length === 0 && left === count) startMs = performance.now();
      await this.commit(messages);
      left -= messages.length;
    }
    return performance.now() - startMs;
  }

  /** Makes a dead letter of each key's first record, so that the rest wait behind it. */
  async failEverything(): Promise<void> {
    const failed = new Set<string>();
    while ((await waitingIn(this.node)) < WAITING_COUNT) {
      const messages = await this.fetch();
      const firsts = messages.filter(({ key }) => !failed.has(key) && failed.add(key));
      const lanes = range(16).map(async () => {
        for (let message = firsts.pop(); message !== undefined; message = firsts.pop()) {
          const { topic, partition, offset } = message;
          await this.post('messages:fail', { topic, partition, offset, error: 'sick', retriable: false });
        }
      });
      await Promise.all(lanes);
      await this.commit(messages);
    }
  }

  async leave(): Promise<void> {
    await this.post('members:leave', {});
  }

  private async fetch(): Promise<Message[]> {
    const body = { ...this.claim, topics: [TOPIC], waitMs: 100, sessionTimeoutMs: 300_000 };
    const answer = await call<{ memberId: string; generation: number; messages?: Message[] }>(
      this.node,
      `POST groups/${this.group}/messages:fetch`,
      body,
    );
    if (answer.status !== 200 && answer.status !== 409) throw new Error(answer.body.detail);
    const { memberId, generation, messages = [] } = answer.body;
    this.claim = answer.status === 200 ? { memberId, generation } : {};
    return messages;
  }

  private async commit(messages: readonly Message[]): Promise<void> {
    const last = new Map(
      messages.map(({ topic, partition, offset }) => [partition, { topic, partition, offset: offset + 1 }]),
    );
    if (last.size > 0) await this.post('offsets:commit', { offsets: [...last.values()] });
  }

  private async post(verb: string, body: object): Promise<void> {
    const answer = await call(this.node, `POST groups/${this.group}/${verb}`, { ...this.claim, ...body });
    if (answer.status >= 300) throw new Error(`${verb}: ${answer.body.detail}`);
  }
}

/** Timed from the first record, so without the joining. */
async function drainWithKafkajs(node: BrokerNode, groupId: string, count: number): Promise<number> {
  const kafka = new Kafka({ brokers: [node.address], logLevel: logLevel.NOTHING });
  const consumer = withRetries(kafka.consumer({ groupId, maxWaitTimeInMs: 50 }), { url: node.httpUrl });
  let [seen, startMs, endMs] = [0, 0, 0];
  await consumer.connect();
  try {
    await consumer.subscribe({ topic: TOPIC, fromBeginning: true });
    await consumer.run({
      eachMessage() {
        if (++seen === 1) startMs = performance.now();
        if (seen === count) endMs = performance.now();
        return Promise.resolve();
      },
    });
    await waitFor(`${groupId} to read the records`, () => endMs > 0);
  } finally {
    await consumer.disconnect();
  }
  return endMs - startMs;
}

/** A key's batches all go to one partition, since the key counts are multiples of a round of batches. */
async function fill(probe: Probe, count: number, valueBytes: number, keyOf: (at: number) => string): Promise<void> {
  const value = Buffer.alloc(valueBytes, 'x');
  for (let from = 0; from < count; from += BATCH_RECORDS) {
    const records = range(BATCH_RECORDS).map((at) => ({
      key: Buffer.from(keyOf(from + at)),
      value,
      timestampMs: Date.now(),
    }));
    await probe.append({ topic: TOPIC, partition: (from / BATCH_RECORDS) % PARTITION_COUNT }, encodeBatch(records));
  }
}

async function waitingIn(node: BrokerNode): Promise<number> {
  return (await call<{ groups: { waiting: number }[] }>(node, 'GET dead-letters')).body.groups[0]?.waiting ?? 0;
}

function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1]!;
}
