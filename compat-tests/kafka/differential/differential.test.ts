// Tells each story to Quorate and to Apache Kafka, and compares the replies. See docs/testing.md.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ZONES } from '../../../scripts/cluster/cluster.js';
import { waitFor } from '../../../scripts/cluster/index.js';
import { type KafkaCluster, QUICK_START_FLAGS, startKafka } from '../../../scripts/cluster/kafka.js';
import { ApiVersions } from '../../../wire/generated/api-versions.js';
import { FindCoordinator } from '../../../wire/generated/find-coordinator.js';
import { InitProducerId } from '../../../wire/generated/init-producer-id.js';
import { versionsOf } from '../../../wire/testing/codecs.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from '../../support/deployment.js';
import { Probe, succeeded } from '../../support/probe.js';
import { createUser } from '../../support/users.js';
import { range } from '../../support/values.js';
import { compare, type Difference } from './compare.js';
import { INTENDED } from './intended.js';
import { Session, type Story, type Subject } from './session.js';
import { STORIES } from './stories/index.js';
import { ROUTING_STORIES } from './stories/routing.js';
import { SASL_STORIES, SASL_USER } from './stories/sasl.js';

const HOUR_MS = 3_600_000;
const SETTINGS = {
  ...QUICK_GROUPS,
  ...STEADY_LEADERS,
  'group.max.size': 3,
  'group.consumer.max.size': 3,
  'offsets.topic.num.partitions': 1,
  'sasl.enabled.mechanisms': 'PLAIN',
};
const moreListeners = ['sasl_plaintext'] as const;
/** Until a story creates an ACL, it allows everything. Three nodes could not elect a controller without a super user. */
const AUTHORIZER = {
  'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
  'allow.everyone.if.no.acl.found': true,
};
const PATTERNS = INTENDED.flatMap(({ seenAs }) => seenAs);

let runCount = 0;
const storiesTold = new Set<Story>();
const patternsSeen = new Set<RegExp>();
const versionsCompared = new Set<string>();

/** The addresses are set once the tests start. */
function useKafka(nodeCount: 1 | 3): { addresses: string[]; saslAddresses: string[] } {
  const reference = { addresses: [] as string[], saslAddresses: [] as string[] };
  let kafka: KafkaCluster | undefined;
  beforeAll(async () => {
    const settings = {
      ...SETTINGS,
      'transaction.state.log.num.partitions': 1,
      'listener.name.sasl_plaintext.plain.sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required user_${SASL_USER.name}="${SASL_USER.password}";`,
      ...(nodeCount === 1 && AUTHORIZER),
      // These make Kafka answer at once.
      'group.coordinator.append.linger.ms': 0,
      'group.consumer.assignment.interval.ms': 0,
      'group.consumer.assignor.offload.enable': false,
      'controller.quorum.append.linger.ms': 0,
      // On a busy machine these would hold an election, fence a broker or run retention in the middle of a story.
      'controller.quorum.fetch.timeout.ms': HOUR_MS,
      'broker.session.timeout.ms': HOUR_MS,
      'log.initial.task.delay.ms': HOUR_MS,
    };
    const overrides = Object.fromEntries(Object.entries(settings).map(([key, value]) => [key, String(value)]));
    const jvmFlags = ['-Xmx1G', ...QUICK_START_FLAGS];
    kafka = await startKafka({
      nodeCount,
      overrides,
      jvmFlags,
      moreListeners,
      racks: nodeCount === 3 ? ZONES : undefined,
    });
    reference.addresses = kafka.addresses;
    reference.saslAddresses = kafka.addressesOf('sasl_plaintext');
    await wake(kafka.addresses);
  });
  afterAll(() => kafka?.stop());
  return reference;
}

/** Coordinators and producer ids are made at their first use. */
async function wake(addresses: readonly string[]): Promise<void> {
  const probe = new Probe(addresses);
  await probe.coordinator('any');
  await probe.newProducer();
  await waitFor('the transaction coordinator', async () => {
    const key = 'run0-any';
    const { nodeId } = succeeded(await (await probe.anyClient()).send(FindCoordinator, 3, { keyType: 1, key }));
    const client = await probe.clientOf(nodeId);
    return succeeded(await client.send(InitProducerId, 4, { transactionalId: key, transactionTimeoutMs: 1000 }));
  });
  probe.close();
}

type Pair = Record<'kafka' | 'quorate', { addresses: string[] }>;

async function run({ kafka, quorate }: Pair, story: Story, subject?: Subject): Promise<Difference[]> {
  const prefix = `run${++runCount}-`;
  const tell = async (broker: Pair['kafka']) => {
    const session = new Session(broker.addresses, prefix, subject, broker === kafka);
    await story.tell(session).finally(() => session.close());
    return session;
  };
  const [reference, ours] = await Promise.all([tell(kafka), tell(quorate)]);
  for (const step of ours.steps) if (step.isCompared) versionsCompared.add(`${step.api.key} v${step.version}`);
  return compare(reference, ours);
}

async function expectSameReplies(pair: Pair, story: Story): Promise<void> {
  const unintended = new Map<string, Set<number>>();
  const sweeps = story.subjects.map((api) => versionsOf(api).map((version) => ({ api, version })));
  const rounds = story.runsOneByOne ? sweeps.flat().map((subject) => [subject]) : sweeps;
  for (const round of rounds.length > 0 ? rounds : [[undefined]]) {
    const runs = await Promise.all(round.map((subject) => run(pair, story, subject)));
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
}

describe('one node', () => {
  const quorate = useDeployment(1, { settings: SETTINGS, moreListeners });
  const kafka = useKafka(1);
  beforeAll(() => wake(quorate.addresses));

  test.each(STORIES)('$title', (story) => expectSameReplies({ kafka, quorate }, story));

  describe('with SASL', () => {
    beforeAll(() => createUser(quorate.nodes, 'default', SASL_USER.name, { password: SASL_USER.password, bare: true }));

    test.each(SASL_STORIES)('$title', (story) => {
      const addresses = [quorate.node(0).addressOf('sasl_plaintext')];
      return expectSameReplies({ kafka: { addresses: kafka.saslAddresses }, quorate: { addresses } }, story);
    });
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
});

describe('three nodes', () => {
  const quorate = useDeployment(3, { settings: SETTINGS });
  const kafka = useKafka(3);
  beforeAll(() => wake(quorate.addresses));

  test.each(ROUTING_STORIES)('$title', (story) => expectSameReplies({ kafka, quorate }, story));
});

test('every intended difference still occurs', () => {
  expect(storiesTold.size, 'this needs every story to have run').toBe(
    STORIES.length + SASL_STORIES.length + ROUTING_STORIES.length,
  );
  expect(PATTERNS.filter((pattern) => !patternsSeen.has(pattern))).toEqual([]);
});
