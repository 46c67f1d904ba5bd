// `npm run bench:restart`. docs/faults.md describes the method.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { median } from '../report.js';
import { numberFrom } from '../../scripts/tools/arguments.js';
import { bundleBroker } from '../../scripts/cluster/bundle.js';
import { call } from '../../compat-tests/chaos/rig/call.js';
import { enterWorkDir } from '../../scripts/cluster/work-dir.js';
import { Probe, succeeded } from '../../compat-tests/support/probe.js';
import { listOffset, produce, SpecialTime } from '../../compat-tests/support/requests.js';
import { batchOf, range } from '../../compat-tests/support/values.js';
import { type BrokerNode, startNode } from '../../scripts/cluster/index.js';
import { ConnectionClosedError, WireClient } from '../../scripts/cluster/wire-client.js';

const PARTITIONS = range(16).map((partition) => ({ topic: 'stored', partition }));
const RECORD_BYTES = 1000;
const FILL_RECORDS = 500;
/** Small enough to go through the journal, which a restart must replay. */
const LOAD_RECORDS = 4;
const LOAD_PACE_MS = 10;
const POLL_MS = 2;
const RATIO_MAX = 2;

const flags = new Command('npm run bench:restart --')
  .description('Times a restart after kill -9 with little and with much stored. See docs/faults.md.')
  .option('--small <MB>', 'stored by the first node', numberFrom(1, 1e6), 200)
  .option('--large <MB>', 'stored by the second node', numberFrom(1, 1e6), 20_000)
  .option('--crashes <n>', 'of each node', numberFrom(1, 100), 7)
  .parse()
  .opts<{ small: number; large: number; crashes: number }>();

const batchWith = (recordCount: number) => batchOf(range(recordCount).map(() => randomBytes(RECORD_BYTES)));

/** A single node, and how many records it has acknowledged for each partition. */
class Subject {
  readonly timesMs: number[] = [];
  readonly #counts = PARTITIONS.map(() => 0);

  constructor(readonly node: BrokerNode) {}

  get storedMegabytes(): number {
    return (this.#counts.reduce((sum, count) => sum + count) * RECORD_BYTES) / 1e6;
  }

  async fill(megabytes: number): Promise<void> {
    const probe = new Probe([this.node.address]);
    await probe.createTopic('stored', PARTITIONS.length);
    const batch = batchWith(FILL_RECORDS);
    while (this.storedMegabytes < megabytes) await this.#writeRound(await probe.anyClient(), batch, FILL_RECORDS);
    probe.close();
  }

  async crashAndTime(): Promise<void> {
    const { node } = this;
    await node.restart();
    const batch = batchWith(LOAD_RECORDS);
    const client = await WireClient.connect(node.address);
    const killed = sleep(500 + Math.random() * 1000).then(() => node.kill());
    try {
      for (;;) await Promise.all([this.#writeRound(client, batch, LOAD_RECORDS), sleep(LOAD_PACE_MS)]);
    } catch (error) {
      if (!(error instanceof ConnectionClosedError)) throw error;
    }
    await killed;

    const startMs = performance.now();
    node.launch();
    const write = () => call(node.address, async (fresh) => succeeded(await produce(fresh, PARTITIONS[0]!, batch)));
    while ((await write().catch(() => undefined)) === undefined) {
      if (!node.isRunning) throw new Error(`the node did not start:\n${node.child.tail()}`);
      await sleep(POLL_MS);
    }
    this.timesMs.push(performance.now() - startMs);
    await call(node.address, (fresh) => this.#expectNothingLost(fresh));
    await node.kill();
  }

  async #writeRound(client: WireClient, batch: Buffer, recordCount: number): Promise<void> {
    const write = async (to: (typeof PARTITIONS)[number]) => {
      this.#counts[to.partition] = succeeded(await produce(client, to, batch)).baseOffset + recordCount;
    };
    await Promise.all(PARTITIONS.map(write));
  }

  async #expectNothingLost(client: WireClient): Promise<void> {
    for (const of of PARTITIONS) {
      const { offset } = succeeded(await listOffset(client, of, SpecialTime.Latest));
      if (offset < this.#counts[of.partition]!) throw new Error(`partition ${of.partition} has lost records`);
    }
  }
}

const cli = await bundleBroker(join(await enterWorkDir('restart'), 'bundle'));
const subjects: Subject[] = [];
for (const megabytes of [flags.small, flags.large]) {
  console.log(`storing ${megabytes} MB`);
  const subject = new Subject(await startNode({ cli }));
  await subject.fill(megabytes);
  await subject.node.kill();
  subjects.push(subject);
}
// In turns, so that a change in the machine's speed hits both alike.
for (let crash = 0; crash < flags.crashes; crash++) for (const subject of subjects) await subject.crashAndTime();

console.log('\nstored at the end   median, ms   each crash, ms');
for (const { storedMegabytes, timesMs } of subjects) {
  const each = timesMs.map((timeMs) => timeMs.toFixed(0)).join(' ');
  console.log(`${`${storedMegabytes.toFixed(0)} MB`.padStart(17)}${median(timesMs).toFixed(0).padStart(13)}   ${each}`);
}
const ratio = median(subjects[1]!.timesMs) / median(subjects[0]!.timesMs);
console.log(`ratio ${ratio.toFixed(2)}, target at most ${RATIO_MAX}: ${ratio <= RATIO_MAX ? 'met' : 'MISSED'}`);
process.exit(ratio <= RATIO_MAX ? 0 : 1);
