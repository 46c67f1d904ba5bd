// One run on three nodes: two groups read a topic under pause-key while handlers fail and things are killed.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import {
  type BrokerNode,
  Child,
  type Cluster,
  makeScratchDir,
  removeDir,
  startCluster,
  waitFor,
} from '../../../scripts/cluster/index.js';
import { decodeBatch } from '../../../wire/records.js';
import { call } from '../../support/http.js';
import { Probe } from '../../support/probe.js';
import { Dice } from '../rig/dice.js';
import { checkPauseKey, type Handling, type Logged } from './checker.js';
import type { MemberPlan } from './handler.js';

const TOPIC = 'orders';
const PARTITION_COUNT = 4;
const KEY_COUNT = 40;
/** Each is also the name of its members' program. */
const GROUPS = ['http-member', 'kafkajs-member'] as const;
const FAULTS = [
  'kill members',
  'replace members',
  'kill coordinator of http',
  'kill coordinator of kafkajs',
  'kill leader',
] as const;
const SETTINGS = {
  'group.initial.rebalance.delay.ms': 0,
  'group.min.session.timeout.ms': 100,
  'retry.backoff.ms': 20,
  'retry.max.attempts': 3,
  'redrive.partition.records.per.second': 30,
};
const PATIENCE_MS = 150_000;

type Group = (typeof GROUPS)[number];

export interface Verdict {
  readonly problems: string[];
  readonly recordCount: number;
  readonly groups: Record<string, { failures: number; redriven: number; repeats: number }>;
}

export interface RunOptions {
  readonly seed: string;
  /** Each round has every fault once, in an order that the seed chooses. */
  readonly rounds: number;
  readonly cli?: string;
  readonly log?: (line: string) => void;
}

export async function runRetryChaos(options: RunOptions): Promise<Verdict> {
  const directory = await makeScratchDir('retry-chaos');
  try {
    const entryPoints = GROUPS.map((group) => fileURLToPath(new URL(`${group}.ts`, import.meta.url)));
    // Bundled once, as members start many times.
    const banner = {
      js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);",
    };
    await build({
      entryPoints,
      outdir: directory,
      outExtension: { '.js': '.mjs' },
      bundle: true,
      platform: 'node',
      format: 'esm',
      banner,
    });
    const cluster = await startCluster({ cli: options.cli, settings: SETTINGS });
    const run = new Run(cluster, directory, options);
    try {
      return await run.play();
    } finally {
      await run.stop();
      await cluster.stop();
    }
  } finally {
    await removeDir(directory);
  }
}

class Run {
  private readonly dice: Dice;
  private readonly probe: Probe;
  private readonly members = new Map<Group, Child[]>(GROUPS.map((group) => [group, []]));
  private readonly acknowledged: string[] = [];
  private readonly redriven = new Map<Group, number>();
  private readonly historyFile: string;
  private readonly healedFile: string;
  private readonly loops: Promise<void>[] = [];
  private startCount = 0;
  private isProducing = true;
  private isOver = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly directory: string,
    private readonly options: RunOptions,
  ) {
    this.dice = new Dice(options.seed);
    this.probe = new Probe(cluster.addresses);
    this.historyFile = join(directory, 'history');
    this.healedFile = join(directory, 'healed');
  }

  async play(): Promise<Verdict> {
    const { dice, options, probe } = this;
    await writeFile(this.historyFile, '');
    await probe.createTopic(TOPIC, PARTITION_COUNT);
    const producing = this.produce();
    this.loops.push(producing, this.tend());
    for (let round = 1; round <= options.rounds; round++) {
      for (const fault of dice.shuffle(FAULTS)) {
        await this.untilEachGroupFails();
        options.log?.(`round ${round}: ${fault}`);
        await this.inflict(fault);
      }
    }
    await this.untilEachGroupFails();
    await waitFor('a redrive in each group', () => this.redriven.size === GROUPS.length, PATIENCE_MS);
    this.isProducing = false;
    await producing;
    await writeFile(this.healedFile, '');

    const log = await waitFor('the whole log', () => this.readLog());
    const judge = async (): Promise<string[]> =>
      checkPauseKey(this.acknowledged, log, GROUPS, await this.readHistory());
    const isSettled = async (): Promise<boolean> => {
      const { body } = await call<{ groups?: unknown[] }>(this.anyNode(), 'GET dead-letters');
      return body.groups?.length === 0 && !(await judge()).some((problem) => problem.includes(' lost '));
    };
    const unsettled = await waitFor('every record to succeed', isSettled, PATIENCE_MS, 250).then(
      () => [],
      async () => [
        `the groups did not finish: ${JSON.stringify((await call(this.anyNode(), 'GET dead-letters')).body)}`,
      ],
    );
    const history = await this.readHistory();
    const count = (group: Group, event: Handling['event']): number =>
      history.filter((each) => each.group === group && each.event === event).length;
    const figures = GROUPS.map((group) => [
      group,
      {
        failures: count(group, 'failed'),
        redriven: this.redriven.get(group)!,
        repeats: count(group, 'succeeded') - log.length,
      },
    ]);
    const crashes = this.cluster.nodes
      .filter((node) => !node.isRunning)
      .map((node) => `a node stopped: ${node.child.tail(10)}`);
    return {
      problems: [...crashes, ...unsettled, ...(await judge())],
      recordCount: log.length,
      groups: Object.fromEntries(figures) as Verdict['groups'],
    };
  }

  async stop(): Promise<void> {
    this.isProducing = false;
    this.isOver = true;
    await Promise.all(this.loops);
    await Promise.all([...this.members.values()].flat().map((member) => member.end('SIGKILL')));
    this.probe.close();
  }

  private async inflict(fault: (typeof FAULTS)[number]): Promise<void> {
    const { dice, probe, cluster } = this;
    if (fault === 'kill members' || fault === 'replace members') {
      const signal = fault === 'kill members' ? 'SIGKILL' : 'SIGTERM';
      await Promise.all(Array.from(this.members.values(), (members) => dice.pick(members).end(signal)));
      return;
    }
    const { nodeId } = await (fault === 'kill leader'
      ? probe.leader({ topic: TOPIC, partition: dice.below(PARTITION_COUNT) })
      : probe.coordinator(fault === 'kill coordinator of http' ? 'http-member' : 'kafkajs-member'));
    await cluster.nodes[nodeId]!.kill();
    await sleep(300 + dice.below(700));
    await cluster.nodes[nodeId]!.restart();
    await probe.waitUntilInSync(TOPIC);
  }

  /** So that each fault strikes groups that are at work. */
  private async untilEachGroupFails(): Promise<void> {
    const from = (await this.readHistory()).length;
    const hasFailed = async (): Promise<boolean> => {
      const since = (await this.readHistory()).slice(from);
      return GROUPS.every(
        (group) => since.filter((each) => each.group === group && each.event === 'failed').length >= 5,
      );
    };
    await waitFor('handlers to fail in each group', hasFailed, PATIENCE_MS, 250);
  }

  /** A batch whose outcome is unknown is not sent again. If it was stored, the groups owe it like any other. */
  private async produce(): Promise<void> {
    const dice = new Dice(`${this.options.seed}/keys`);
    for (let number = 0; this.isProducing; await sleep(50)) {
      const messages = Array.from({ length: 10 }, () => ({
        key: `key-${dice.below(KEY_COUNT)}`,
        value: `${this.options.seed}/${number++}`,
      }));
      const answer = await call(this.anyNode(), `POST topics/${TOPIC}/messages:publish`, { messages }).catch(
        () => undefined,
      );
      if (answer?.status === 200) this.acknowledged.push(...messages.map(({ value }) => value));
    }
  }

  /** Keeps two members in each group, and redrives as an operator would. */
  private async tend(): Promise<void> {
    for (; !this.isOver; await sleep(400)) {
      for (const [group, members] of this.members) {
        for (const at of [0, 1]) if (members[at]?.isRunning !== true) members[at] = this.startMember(group);
        const started = await call<{ total?: number }>(
          this.anyNode(),
          `POST groups/${group}/dead-letters:redrive`,
          {},
        ).catch(() => undefined);
        if (started?.body.total) this.redriven.set(group, (this.redriven.get(group) ?? 0) + started.body.total);
      }
    }
  }

  private startMember(group: Group): Child {
    const { cluster, historyFile, healedFile } = this;
    const seed = `${this.options.seed}/${this.startCount++}`;
    const urls = new Dice(seed).shuffle(cluster.nodes.map((node) => node.httpUrl));
    const plan: MemberPlan = { seed, group, topic: TOPIC, brokers: cluster.addresses, urls, historyFile, healedFile };
    const onLine = (line: string): void => this.options.log?.(`${group}: ${line}`);
    return new Child([process.execPath, join(this.directory, `${group}.mjs`), JSON.stringify(plan)], { onLine });
  }

  private anyNode(): BrokerNode {
    const running = this.cluster.nodes.filter((node) => node.isRunning);
    return running[this.acknowledged.length % running.length] ?? this.cluster.nodes[0]!;
  }

  private async readHistory(): Promise<Handling[]> {
    const lines = (await readFile(this.historyFile, 'utf8')).split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line) as Handling);
  }

  private async readLog(): Promise<Logged[]> {
    const log: Logged[] = [];
    for (const of of await this.probe.partitionsOf(TOPIC))
      for (const batch of await this.probe.readBatches(of))
        for (const { offset, key, value } of await decodeBatch(batch))
          log.push({ partition: of.partition, offset, key: String(key), value: String(value) });
    return log;
  }
}
