import { setTimeout as sleep } from 'node:timers/promises';
import { metadataOf } from '../../compat-tests/chaos/rig/call.js';
import { waitFor } from '../../scripts/cluster/index.js';
import { Admin } from '../driver/admin.js';
import type { Case } from './cases.js';
import { type Gaps, Pinger } from './pinger.js';
import type { System } from './systems.js';

const TOPIC_SETTINGS = { 'min.insync.replicas': '2' };
const NARROW = { partitionCount: 12, paceMs: 10 };
/** librdkafka sends a request for each partition, so of many it can follow only a sample. */
const WIDE = { sampleCount: 150, paceMs: 200, partitionsPerTopic: 1000 };
const WARM_UP_MS = 2000;
const WARM_UP_MS_MAX = 120_000;
const OUTAGE_MS_MAX = 20_000;
/** A second gap may follow the first. */
const AFTERMATH_MS = 1500;

export interface Result {
  longestGapMs: number;
  /** The gap had not ended when the trial did. */
  isOpen: boolean;
  /** The longest gap of the second before the fault. */
  calmGapMs: number;
  errors: Gaps['errors'];
}

export interface TrialOptions {
  widePartitionCount: number;
  log: (line: string) => void;
}

let topicCount = 0;

/** Each trial has new topics, so that every node leads a third of the partitions when the fault comes. */
export async function runTrial(system: System, trial: Case, options: TrialOptions): Promise<Result> {
  const { addresses } = system;
  const admin = new Admin(addresses);
  const partitionCount = trial.isWide ? options.widePartitionCount : NARROW.partitionCount;
  const all: [string, number][] = [];
  while (all.length < partitionCount) {
    const count = Math.min(WIDE.partitionsPerTopic, partitionCount - all.length);
    const { name } = await admin.createTopic(`failover-${topicCount++}`, count, TOPIC_SETTINGS);
    for (let partition = 0; partition < count; partition++) all.push([name, partition]);
  }
  // A stride that three divides could land on one leader every time.
  const evenStride = Math.ceil(all.length / WIDE.sampleCount);
  const stride = evenStride % 3 === 0 ? evenStride + 1 : evenStride;
  const partitions = all.filter((_, at) => at % stride === 0 || at === all.length - 1);
  const paceMs = trial.isWide ? WIDE.paceMs : NARROW.paceMs;
  const pinger = await Pinger.start({ addresses, partitions, paceMs, log: options.log });
  const scene = { ...system, untilInSync: () => untilInSync(addresses) };

  let result: Result;
  try {
    if ((await pinger.untilWritable(WARM_UP_MS_MAX)).unprovenCount > 0) throw new Error('no writes before the fault');
    await sleep(WARM_UP_MS - 1000);
    await pinger.mark();
    // Clients and brokers both run timers of a second, and the fault must not keep step with them.
    await sleep(1000 + Math.random() * 1000);
    const calm = await pinger.mark();
    await trial.cause(scene);
    const outage = await pinger.untilWritable(OUTAGE_MS_MAX);
    const isOpen = outage.unprovenCount > 0;
    if (!isOpen) await sleep(AFTERMATH_MS);
    const { longestGapMs, errors } = await pinger.mark();
    result = {
      longestGapMs: Math.max(outage.longestGapMs, longestGapMs),
      isOpen,
      calmGapMs: calm.longestGapMs,
      errors,
    };
  } finally {
    await pinger.stop();
  }
  if (trial.isWide) return result;
  await trial.heal?.(scene);
  await scene.untilInSync();
  return result;
}

/** Asks every node, because one that has just returned may describe the past. */
async function untilInSync(addresses: readonly string[]): Promise<void> {
  const isInSync = async (address: string) => {
    const { brokers, topics } = await metadataOf(address);
    const partitions = topics.flatMap((topic) => topic.partitions);
    return (
      brokers.length === addresses.length && partitions.every(({ isrNodes }) => isrNodes.length === addresses.length)
    );
  };
  await waitFor(
    'every replica to be in sync',
    async () => !(await Promise.all(addresses.map(isInSync))).includes(false),
    WARM_UP_MS_MAX,
  );
}
