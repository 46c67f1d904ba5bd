import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { Admin } from '../driver/admin.js';
import { median } from '../report.js';
import type { System } from '../systems.js';
import { untilCompiled } from '../warm-up.js';
import { type Connect, findCoordinators, withConnections } from './connections.js';
import { expectCode, expectEqual, only } from './replies.js';
import { type Effort, type Figure, formatCount } from './timing.js';
import { repeatFor, type Window } from './window.js';

const TOPIC = 'timings-commits';
const CONNECTION_COUNT = 100;
const GROUPS_PER_CONNECTION = 10;
/** Few enough to leave the compilers some of a small machine, which all connections together do not. */
const GENTLE_CONNECTION_COUNT = 4;

interface Committer {
  client: WireClient;
  /** Each with the last offset that was acknowledged. */
  groups: { groupId: string; offset: number }[];
}

export function timeCommits(system: System, { warmMs, warmMsMax, measureMs, roundCount }: Effort): Promise<Figure[]> {
  return withConnections(async (connect) => {
    const admin = new Admin(system.addresses);
    await admin.createTopic(TOPIC, 1, system.topicSettings);
    const manyGroups = await connectCommitters(system, connect);
    const fewGroups = manyGroups.map(({ client, groups }) => ({ client, groups: groups.slice(0, 1) }));
    const alone = fewGroups.slice(0, 1);
    for (const committers of [manyGroups.slice(0, GENTLE_CONNECTION_COUNT), manyGroups, alone]) {
      await untilCompiled(system, warmMsMax, () => commitFor(system, committers, warmMs));
    }
    const rounds: Record<'alone' | 'few' | 'many', Window>[] = [];
    while (rounds.length < roundCount) {
      rounds.push({
        alone: await commitFor(system, alone, measureMs),
        few: await commitFor(system, fewGroups, measureMs),
        many: await commitFor(system, manyGroups, measureMs),
      });
    }
    await Promise.all(manyGroups.map(verify));
    await admin.deleteTopics([TOPIC]);

    const rate = (name: string, load: 'alone' | 'few'): Figure => ({
      name: `offset commits, ${name}`,
      unit: 'per second',
      value: median(rounds.map((round) => round[load].perSecond)),
    });
    const cost = (groupCount: number, load: 'few' | 'many'): Figure => ({
      name: `broker CPU per commit, ${formatCount(groupCount)} groups`,
      unit: 'µs',
      value: median(rounds.map((round) => round[load].cpuUs)),
    });
    return [
      rate('1 connection', 'alone'),
      rate(`${CONNECTION_COUNT} connections`, 'few'),
      cost(CONNECTION_COUNT, 'few'),
      cost(CONNECTION_COUNT * GROUPS_PER_CONNECTION, 'many'),
      {
        name: `JVM compilers within the CPU per commit, ${CONNECTION_COUNT} groups`,
        unit: 'µs',
        value: median(rounds.map(({ few }) => few.compilerUs)),
      },
    ];
  });
}

/** A connection's groups must share a coordinator, so they are picked from twice as many as are needed. */
async function connectCommitters({ addresses }: System, connect: Connect): Promise<Committer[]> {
  const groupIds = Array.from({ length: 2 * CONNECTION_COUNT * GROUPS_PER_CONNECTION }, (_, at) => `timings-${at}`);
  const coordinators = await findCoordinators(addresses[0]!, groupIds);
  const committers: Committer[] = [];
  const gathered = new Map<string, Committer['groups']>();
  for (const groupId of groupIds) {
    const address = coordinators.get(groupId)!;
    const groups = [...(gathered.get(address) ?? []), { groupId, offset: -1 }];
    const isFull = groups.length === GROUPS_PER_CONNECTION;
    gathered.set(address, isFull ? [] : groups);
    if (isFull && committers.length < CONNECTION_COUNT) committers.push({ client: await connect(address), groups });
  }
  return committers;
}

function commitFor(system: System, committers: readonly Committer[], durationMs: number): Promise<Window> {
  return repeatFor(system, committers, durationMs, async ({ client, groups }, turn) => {
    const group = groups[turn % groups.length]!;
    const topics = [{ name: TOPIC, partitions: [{ partitionIndex: 0, committedOffset: group.offset + 1 }] }];
    const reply = await client.send(OffsetCommit, 8, { groupId: group.groupId, topics });
    expectCode('OffsetCommit', only('partitions', only('topics', reply.topics).partitions));
    group.offset++;
  });
}

async function verify({ client, groups }: Committer): Promise<void> {
  for (const { groupId, offset } of groups) {
    const reply = await client.send(OffsetFetch, 7, { groupId, topics: [{ name: TOPIC, partitionIndexes: [0] }] });
    expectCode('OffsetFetch', reply);
    const partition = only('partitions', only('topics', reply.topics).partitions);
    expectCode('OffsetFetch', partition);
    expectEqual(`the offset of ${groupId}`, partition.committedOffset, offset);
  }
}
