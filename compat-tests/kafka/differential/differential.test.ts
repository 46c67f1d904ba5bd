// Tells each story to one node of Quorate and one of Apache Kafka, and compares the replies. See docs/testing.md.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { waitFor } from '../../../scripts/cluster/index.js';
import { type KafkaCluster, QUICK_START_FLAGS, startKafka } from '../../../scripts/cluster/kafka.js';
import { ApiVersions } from '../../../wire/generated/api-versions.js';
import { FindCoordinator } from '../../../wire/generated/find-coordinator.js';
import { InitProducerId } from '../../../wire/generated/init-producer-id.js';
import { versionsOf } from '../../../wire/testing/codecs.js';
import { QUICK_GROUPS, useDeployment } from '../../support/deployment.js';
import { Probe, succeeded } from '../../support/probe.js';
import { first, range } from '../../support/values.js';
import { compare, type Difference } from './compare.js';
import { INTENDED } from './intended.js';
import { Session, type Story, type Subject } from './session.js';
import { STORIES } from './stories/index.js';

const SETTINGS = {
  ...QUICK_GROUPS,
  'group.max.size': 3,
  'group.consumer.max.size': 3,
  'offsets.topic.num.partitions': 1,
};
const PATTERNS = INTENDED.flatMap(({ seenAs }) => seenAs);

const quorate = useDeployment(1, { settings: SETTINGS });
let kafka: KafkaCluster | undefined;
let runCount = 0;
const storiesTold = new Set<Story>();
const patternsSeen = new Set<RegExp>();
const versionsCompared = new Set<string>();

beforeAll(async () => {
  const settings = {
    ...SETTINGS,
    'transaction.state.log.num.partitions': 1,
    // These make Kafka answer at once.
    'group.coordinator.append.linger.ms': 0,
    'group.consumer.assignment.interval.ms': 0,
    'group.consumer.assignor.offload.enable': false,
  };
  const overrides = Object.fromEntries(Object.entries(settings).map(([key, value]) => [key, String(value)]));
  kafka = await startKafka({ nodeCount: 1, overrides, jvmFlags: ['-Xmx1G', ...QUICK_START_FLAGS] });
  // Kafka makes its coordinators and its producer ids at their first use.
  const probe = new Probe(kafka.addresses);
  await probe.coordinator('any');
  await probe.newProducer();
  const client = await probe.anyClient();
  await waitFor('the transaction coordinator', async () => {
    succeeded(await client.send(FindCoordinator, 3, { keyType: 1, key: 'run0-any' }));
    return succeeded(await client.send(InitProducerId, 4, { transactionalId: 'run0-any', transactionTimeoutMs: 1000 }));
  });
  probe.close();
});

afterAll(() => kafka?.stop());

async function run(story: Story, subject?: Subject): Promise<Difference[]> {
  const prefix = `run${++runCount}-`;
  const tell = async (address: string) => {
    const session = new Session(address, prefix, subject);
    await story.tell(session).finally(() => session.close());
    return session;
  };
  const [reference, ours] = await Promise.all([tell(first(kafka?.addresses)), tell(first(quorate.addresses))]);
  for (const step of ours.steps) if (step.isCompared) versionsCompared.add(`${step.api.key} v${step.version}`);
  return compare(reference, ours);
}

test.each(STORIES)('$title', async (story) => {
  const unintended = new Map<string, Set<number>>();
  const sweeps = story.subjects.map((api) => versionsOf(api).map((version) => ({ api, version })));
  const rounds = story.runsOneByOne ? sweeps.flat().map((subject) => [subject]) : sweeps;
  for (const round of rounds.length > 0 ? rounds : [[undefined]]) {
    const runs = await Promise.all(round.map((subject) => run(story, subject)));
    for (const { text, version } of runs.flat()) {
      const pattern = PATTERNS.find((candidate) => candidate.test(text));
      if (pattern === undefined) unintended.set(text, (unintended.get(text) ?? new Set<number>()).add(version));
      else patternsSeen.add(pattern);
    }
  }
  storiesTold.add(story);
  const lines = Array.from(
    unintended,
    ([text, versions]) => `${text} (v${[...versions].sort((a, b) => a - b).join(',')})`,
  );
  expect(lines.length, ['API | step | field | Kafka -> Quorate', ...lines, ''].join('\n')).toBe(0);
});

test('every intended difference still occurs', () => {
  expect(storiesTold.size, 'this needs every story to have run').toBe(STORIES.length);
  expect(PATTERNS.filter((pattern) => !patternsSeen.has(pattern))).toEqual([]);
});

test('every advertised version of every API was compared', async () => {
  const { apiKeys } = await (await quorate.probe.connect()).send(ApiVersions, 0, {});
  const advertised = apiKeys.flatMap(({ apiKey, minVersion, maxVersion }) =>
    range(maxVersion - minVersion + 1).map((index) => `${apiKey} v${minVersion + index}`),
  );
  expect(
    advertised.filter((version) => !versionsCompared.has(version)),
    'API keys that need a story',
  ).toEqual([]);
});
