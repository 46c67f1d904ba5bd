// What a scrape of many partitions and groups takes, and what it does to acknowledgements.
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { batchOf, range } from '../../compat-tests/support/values.js';
import { type BrokerNode, startCluster, startNode, waitFor } from '../../scripts/cluster/index.js';
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { Produce } from '../../wire/generated/produce.js';
import { Admin, type Topic } from '../driver/admin.js';
import type { Part, Row } from '../part.js';
import { median } from '../report.js';
import { profileFlags } from '../systems.js';
import { type Connect, findCoordinators, withConnections } from '../timings/connections.js';
import { produce } from '../timings/produce.js';
import { expectCode } from '../timings/replies.js';

const TOPIC_COUNT = 10;
const PARTITIONS_PER_TOPIC = 1000;
const GROUP_COUNT = 1000;
const PARTITIONS_PER_GROUP = (TOPIC_COUNT * PARTITIONS_PER_TOPIC) / GROUP_COUNT;
const PRODUCE_EVERY_MS = 5;
/** A new node writes its disk's reserve after five seconds. */
const SETTLE_MS = 7000;

export const run: Part = async ({ options, cli }, onProgress) => {
  const launch = { cli, args: options.settings.flatMap((setting) => ['--set', setting]) };
  const nodeFlags = options.profileDir === undefined ? [] : profileFlags(options.profileDir, 0);
  const rows: Row[] = [];
  for (const shape of ['three nodes', 'one node']) {
    const started = shape === 'one node' ? await startNode({ ...launch, nodeFlags }) : await startCluster(launch);
    try {
      const nodes = 'nodes' in started ? started.nodes : [started];
      const figures = await withConnections((connect) => measure(nodes, connect, 3 * options.pace.runMs));
      rows.push(...figures.map((row) => ({ ...row, name: `${shape}: ${row.name}` })));
      onProgress(rows);
      // Only the lone node is profiled, and it writes its profile when it exits by itself.
      if (nodeFlags.length > 0 && 'terminate' in started) await started.terminate();
    } finally {
      await started.stop();
    }
  }
  return rows;
};

async function measure(nodes: readonly BrokerNode[], connect: Connect, durationMs: number): Promise<Row[]> {
  const settled = sleep(SETTLE_MS);
  const clients = new Map<string, WireClient>();
  for (const { address } of nodes) clients.set(address, await connect(address));
  const admin = new Admin([...clients.keys()], nodes.length);
  const timed = await admin.createTopic('timed', nodes.length, {});
  const topics: Topic[] = [];
  for (const index of range(TOPIC_COUNT))
    topics.push(await admin.createTopic(`topic-${index}`, PARTITIONS_PER_TOPIC, {}));
  await makeBacklogs(topics, clients);

  const firstMs = Math.max(...(await Promise.all(nodes.map(scrapeMs))));
  const seriesCount = await waitFor('the lag of every partition', async () => {
    const text = (await Promise.all(nodes.map(async ({ httpUrl }) => (await fetch(`${httpUrl}/metrics`)).text()))).join(
      '',
    );
    const lagging = text.match(/^quorate_group_partition_lag_records{tenant="default".* 2$/gm)?.length;
    return lagging === TOPIC_COUNT * PARTITIONS_PER_TOPIC && text.match(/^\w/gm)!.length;
  });
  await settled;
  const quietP99Ms = await acknowledgementP99Ms(timed, clients, durationMs);

  const scrapesMs: number[] = [];
  const endMs = performance.now() + durationMs;
  const keepScraping = async () => {
    while (performance.now() < endMs) for (const node of nodes) scrapesMs.push(await scrapeMs(node));
  };
  const [busyP99Ms] = await Promise.all([acknowledgementP99Ms(timed, clients, durationMs), keepScraping()]);
  return [
    { name: 'series, over all nodes', unit: 'series', quorate: seriesCount },
    { name: 'the first scrape, of all nodes at once', unit: 'ms', quorate: firstMs },
    { name: 'a scrape, median', unit: 'ms', quorate: median(scrapesMs) },
    { name: 'a scrape, slowest', unit: 'ms', quorate: Math.max(...scrapesMs) },
    { name: 'acknowledgement p99 without scrapes', unit: 'ms', quorate: quietP99Ms },
    { name: 'acknowledgement p99 during scrapes', unit: 'ms', quorate: busyP99Ms },
  ];
}

/** Every partition gets three records, and one group that has committed past the first. */
async function makeBacklogs(topics: readonly Topic[], clients: ReadonlyMap<string, WireClient>): Promise<void> {
  for (const { name, leaders } of topics) {
    for (const { address, partitions } of leaders) {
      const topicData = [
        { name, partitionData: partitions.map((index) => ({ index, records: batchOf(['a', 'b', 'c']) })) },
      ];
      const request = { transactionalId: null, acks: -1, timeoutMs: 60_000, topicData };
      const { responses } = await clients.get(address)!.send(Produce, 9, request);
      for (const each of responses[0]!.partitionResponses) expectCode('Produce', each);
    }
  }
  const groupIds = range(GROUP_COUNT).map((index) => `group-${index}`);
  const coordinators = await findCoordinators([...clients.keys()][0]!, groupIds);
  const commit = async (groupId: string, at: number) => {
    const from = Math.floor(at / TOPIC_COUNT) * PARTITIONS_PER_GROUP;
    const partitions = range(PARTITIONS_PER_GROUP).map((index) => ({
      partitionIndex: from + index,
      committedOffset: 1,
    }));
    const request = {
      groupId,
      generationIdOrMemberEpoch: -1,
      topics: [{ name: topics[at % TOPIC_COUNT]!.name, partitions }],
    };
    const reply = await clients.get(coordinators.get(groupId)!)!.send(OffsetCommit, 8, request);
    for (const each of reply.topics[0]!.partitions) expectCode('OffsetCommit', each);
  };
  await Promise.all(groupIds.map(commit));
}

/** The body is thrown away as it comes, so that keeping it does not hold up the timing of acknowledgements. */
async function scrapeMs({ httpUrl }: BrokerNode): Promise<number> {
  const startMs = performance.now();
  const [response] = (await once(get(`${httpUrl}/metrics`), 'response')) as [IncomingMessage];
  if (response.statusCode !== 200) throw new Error(`a scrape was answered with ${response.statusCode}`);
  await once(response.resume(), 'end');
  return performance.now() - startMs;
}

/** Each request is timed from when it was due, so a stall counts for all that it delays. */
async function acknowledgementP99Ms(
  { name: topic, leaders }: Topic,
  clients: ReadonlyMap<string, WireClient>,
  durationMs: number,
): Promise<number> {
  const startMs = performance.now();
  const acknowledge = async (turn: number) => {
    const dueMs = startMs + turn * PRODUCE_EVERY_MS;
    await sleep(dueMs - startMs);
    const { address, partitions } = leaders[turn % leaders.length]!;
    const to = { leader: clients.get(address)!, topic, partition: partitions[0]! };
    expectCode('Produce', await produce(to, batchOf([Buffer.alloc(1000)])));
    return performance.now() - dueMs;
  };
  const latenciesMs = await Promise.all(range(Math.ceil(durationMs / PRODUCE_EVERY_MS)).map(acknowledge));
  return latenciesMs.sort((a, b) => a - b)[Math.floor(0.99 * latenciesMs.length)]!;
}
