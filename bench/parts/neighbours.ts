// A quiet tenant's latency, alone and beside each of six floods. docs/scheduling.md describes the method.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Probe, succeeded } from '../../compat-tests/support/probe.js';
import { produce } from '../../compat-tests/support/requests.js';
import { batchOf, range } from '../../compat-tests/support/values.js';
import { type FloodName, FLOODS } from '../neighbours/floods.js';
import { type Host, startKafkaHost, startQuorateHost } from '../neighbours/hosts.js';
import type { LoudFigures, LoudOrder } from '../neighbours/loud.js';
import type { QuietFigures, QuietOrder } from '../neighbours/quiet.js';
import { BACKLOG, PASSWORD, type Site, startHelper } from '../neighbours/site.js';
import type { Options } from '../options.js';
import { syncFileSystem } from '../page-cache.js';
import type { Part, Row } from '../part.js';
import { untilCompiled } from '../warm-up.js';

const PARTITION_COUNT = 3;
/** Each flood runs this long before the quiet client's latencies count. */
const LEAD_IN_MS = 1000;
const WARM_MS = 700;
/** The generator stands for other machines, so it gets only the CPU time that nobody else wants. */
const LOWEST_PRIORITY = ['chrt', '--idle', '0'];
/** The quiet client's own garbage collections would count as the brokers' latency. */
const NO_PAUSES = ['--min-semi-space-size=256', '--max-semi-space-size=256'];

type Recorder = (name: string, unit: string, figure: number | null) => void;

export const run: Part = async (context, onProgress) => {
  const { options } = context;
  // A user for each flood, so that none starts in the debt of the one before.
  const users = ['quiet', 'warm', ...options.floods];
  const starts = { quorate: () => startQuorateHost(context, users), kafka: () => startKafkaHost(users) };
  const rows = new Map<string, Row>();
  for (const system of (['quorate', 'kafka'] as const).filter((name) => options.systems.includes(name))) {
    const host = await starts[system]();
    try {
      await measure(host, options, context.workDir, (name, unit, figure) => {
        rows.set(name, { ...rows.get(name), name, unit, [system]: figure });
        onProgress([...rows.values()]);
      });
    } finally {
      await host.stop();
    }
  }
  return [...rows.values()];
};

async function measure(host: Host, options: Options, workDir: string, record: Recorder): Promise<void> {
  const quiet = startHelper<QuietOrder, QuietFigures>(new URL('../neighbours/quiet.ts', import.meta.url), {
    nodeFlags: NO_PAUSES,
  });
  const loud = startHelper<LoudOrder, LoudFigures>(new URL('../neighbours/loud.ts', import.meta.url), {
    prefix: LOWEST_PRIORITY,
  });
  try {
    const sites = new Map<string, Site>();
    for (const user of ['quiet', 'warm', ...options.floods]) sites.set(user, await prepare(host, user));
    const trial = async (leadInMs: number, durationMs: number, flood?: FloodName, user: string = flood ?? '') => {
      await loud.ask(flood === undefined ? {} : { start: { ...sites.get(user)!, flood } });
      const [figures] = await Promise.all([
        quiet.ask({ ...sites.get('quiet')!, leadInMs, durationMs }),
        sleep(leadInMs).then(() => loud.ask({ isMark: true })),
      ]);
      return { ...figures, ...(await loud.ask({})) };
    };
    const report = async (title: string, flood?: FloodName, isLimited = false) => {
      console.log(`${host.name}: ${title}`);
      await syncFileSystem(workDir);
      const { produceP99Ms, deliveryP99Ms, errorCount, perSecond } = await trial(LEAD_IN_MS, options.pace.runMs, flood);
      record(`${title}: produce p99`, 'ms', produceP99Ms);
      record(`${title}: delivery p99`, 'ms', deliveryP99Ms);
      record(`${title}: errors`, 'count', errorCount);
      // Without a quota to explain it, a flood that achieves nothing is broken, and proves nothing.
      if (flood !== undefined)
        record(`${title}: flood`, FLOODS[flood].unit, perSecond > 0 || isLimited ? perSecond : null);
    };

    // The backlog is its own user's alone.
    for (const flood of options.floods) await trial(0, WARM_MS, flood, flood === 'backlog' ? flood : 'warm');
    await untilCompiled(host, options.pace.warmMsMax, () => trial(0, WARM_MS, 'tiny', 'warm'));
    await report('alone');
    for (const mode of options.quotaModes) {
      for (const flood of options.floods) {
        if (mode === 'on') await host.limit(flood);
        await report(`${FLOODS[flood].title}${mode === 'on' ? ' under quotas' : ''}`, flood, mode === 'on');
      }
    }
  } finally {
    quiet.stop();
    loud.stop();
  }
}

/** The user's topic has its name, and a leader on each node. */
async function prepare({ addresses }: Host, user: string): Promise<Site> {
  const probe = new Probe(addresses, { sasl: { username: user, password: PASSWORD } });
  try {
    await probe.createTopic(user, PARTITION_COUNT);
    const batch = batchOf(range(BACKLOG.recordsPerBatch).map(() => randomBytes(1000)));
    const leaders = range(PARTITION_COUNT).map(async (partition) => {
      const to = { topic: user, partition };
      const { client, nodeId } = await probe.leader(to);
      const writes = range(user === 'backlog' ? BACKLOG.batchesPerPartition : 0).map(() => produce(client, to, batch));
      (await Promise.all(writes)).forEach(succeeded);
      return addresses[nodeId]!;
    });
    return { user, topic: user, leaders: await Promise.all(leaders) };
  } finally {
    probe.close();
  }
}
