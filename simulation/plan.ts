// What a seed decides before its run starts. Each seed leaves out some faults and some clients altogether, because
// a mix of everything rarely lets any one thing go deep.
import type { Settings } from '../src/config/settings.js';
import { BLOCK_BYTES } from '../src/platform/disk.js';
import type { StorageLimits } from '../src/storage/limits.js';
import { Dice } from './fakes/dice.js';
import type { NetworkTraits } from './fakes/network.js';

export interface ClusterPlan {
  readonly nodeCount: number;
  readonly settings: Partial<Settings>;
  readonly limits: StorageLimits;
  readonly network: NetworkTraits;
  readonly diskDelayMsMax: number;
  readonly storeDelayMsMax: number;
}

export interface Plan extends ClusterPlan {
  /** About how long faults and traffic go on. */
  readonly stormMs: number;
  readonly faultCount: number;
  readonly batchCount: number;
  readonly batchBytesMax: number;
  readonly partitionCount: number;
  readonly transactionalIdCount: number;
  /** 0 unless the topic is compacted. */
  readonly keyCount: number;
  readonly topicConfig: Readonly<Record<string, string>>;
  /** Empty unless topics are tiered. It is part of `topicConfig` too. */
  readonly tierConfig: Readonly<Record<string, string>>;
  readonly hasQuotas: boolean;
}

const LONG_RUN_CHANCE = 0.005;
const LONG_RUN_FACTOR = 10;
const SEEDS_PER_QUOTA_RUN = 12;

const SEEDS_PER_TIERED_RUN = 7;

export function drawPlan(dice: Dice, seed: number): Plan {
  const plan = drawUntiered(dice, seed);
  return seed % SEEDS_PER_TIERED_RUN === 3 ? withTiers(plan, new Dice(-seed)) : plan;
}

function withTiers(plan: Plan, dice: Dice): Plan {
  const tierConfig = {
    'remote.storage.enable': 'true',
    ...dice.pick<Plan['topicConfig']>([
      { 'local.retention.ms': '10' },
      { 'local.retention.ms': '20', 'local.retention.bytes': '2000' },
      { 'local.retention.bytes': '0' },
    ]),
  };
  return {
    ...plan,
    stormMs: 2 * plan.stormMs,
    tierConfig,
    topicConfig: { ...plan.topicConfig, ...tierConfig },
    limits: { ...plan.limits, remoteBlockBytes: dice.pick([200, 2048, 65_536]) },
    settings: {
      ...plan.settings,
      'object.store.url': 's3://simulated',
      'object.store.grace.ms': dice.pick([100, 1000]),
      'object.catalog.num.partitions': 1,
      'remote.log.manager.task.interval.ms': dice.pick([20, 80]),
      'remote.log.cache.bytes': dice.pick([40_000, 1 << 20]),
    },
  };
}

function drawUntiered(dice: Dice, seed: number): Plan {
  const length = dice.chance(LONG_RUN_CHANCE) ? LONG_RUN_FACTOR : 1;
  const roll = dice.fraction();
  const nodeCount = roll < 0.18 ? 1 : roll < 0.88 ? 3 : roll < 0.97 ? 4 : dice.integer(5, 6);
  const limits = drawLimits(dice);
  const keyCount = dice.chance(0.35) ? dice.pick([2, 6, 20]) : 0;
  const transactionalIdCount = dice.chance(0.4) ? dice.pick([1, 1, 2, 3]) : 0;
  return {
    nodeCount,
    limits,
    settings: drawSettings(dice),
    network: {
      delayMsMax: dice.scale(0.1, 8),
      windowBytes: dice.pick([512, 8192, 1 << 20]),
      splitChance: dice.pick([0, 0, 0.02, 0.3]),
    },
    diskDelayMsMax: dice.scale(0.2, 6),
    storeDelayMsMax: dice.scale(0.5, 10),
    stormMs: length * dice.scale(100, 1000),
    faultCount: length * dice.integer(2, 8),
    batchCount: length * Math.round(dice.scale(5, 30)),
    batchBytesMax: dice.pick([300, limits.directBytesMin, 2 * limits.directBytesMin, 3 * BLOCK_BYTES]),
    partitionCount: dice.pick(transactionalIdCount > 0 ? [1, 2, 2, 3] : [1, 1, 1, 1, 2, 2, 3]),
    transactionalIdCount,
    keyCount,
    tierConfig: {},
    hasQuotas: seed % SEEDS_PER_QUOTA_RUN === SEEDS_PER_QUOTA_RUN - 1,
    topicConfig: {
      ...(keyCount > 0 && drawCompaction(dice)),
      ...dice.pick<Plan['topicConfig']>([
        {},
        {},
        { 'retention.ms': String(dice.integer(20, 400)) },
        { 'retention.bytes': '3000' },
      ]),
      ...(dice.chance(0.05) && { 'min.insync.replicas': '3' }),
    },
  };
}

function drawCompaction(dice: Dice): Plan['topicConfig'] {
  return {
    'cleanup.policy': dice.pick(['compact', 'compact', 'compact,delete']),
    'delete.retention.ms': dice.pick(['0', '0', '100']),
    'min.cleanable.dirty.ratio': dice.pick(['0', '0.5']),
    ...dice.pick<Plan['topicConfig']>([
      {},
      { 'segment.ms': '30' },
      { 'max.compaction.lag.ms': '10' },
      { 'max.compaction.lag.ms': '80' },
    ]),
  };
}

/** So small that a few records cross every boundary. */
export function drawLimits(dice: Dice): StorageLimits {
  const blocks = (min: number, max: number): number => Math.round(dice.scale(min, max)) * BLOCK_BYTES;
  return {
    memoryBytes: blocks(2, 16),
    directBytesMin: dice.pick([512, 2048, BLOCK_BYTES]),
    flushBytes: Math.round(dice.scale(512, 16_384)),
    pieceBytesMax: dice.pick([1000, 6000, 20_000]),
    packLogsMin: dice.pick([1, 1, 2, 2, 64]),
    piecesPerMove: dice.pick([1, 3, 8]),
    moveRoundMs: dice.pick([100, 1000, 150_000]),
    journalFileBytes: blocks(4, 64),
    journalFrameBytes: blocks(1, 3),
    checkpointBytes: blocks(8, 128),
    indexIntervalBytes: dice.pick([128, 2048, 16_384]),
    indexSaveBytes: blocks(1, 8),
    openSegmentsMax: dice.pick([1, 3, 64]),
    remoteBlockBytes: BLOCK_BYTES,
  };
}

function drawSettings(dice: Dice): Partial<Settings> {
  return {
    'peer.timeout.ms': dice.pick([300, 400, 600]),
    'replica.lag.time.max.ms': dice.pick([300, 2000]),
    'metadata.lease.ms': dice.pick([800, 3_600_000, 3_600_000]),
    'leader.return.delay.ms': dice.pick([100, 500, 60_000]),
    'replica.rebuild.delay.ms': dice.pick([500, 600_000]),
    'replica.move.bytes.per.second': dice.pick([65_536, 1 << 26]),
    'log.segment.bytes': Math.round(dice.scale(500, 50_000)),
    'log.retention.ms': -1,
    'log.retention.check.interval.ms': dice.pick([100, 300]),
    'log.scrub.interval.ms': dice.pick([250, 3_600_000, 3_600_000]),
    'log.cleaner.backoff.ms': dice.pick([40, 150]),
    'log.cleaner.dedupe.buffer.size': dice.pick([256, 4096]),
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    'group.consumer.session.timeout.ms': 1500,
    'group.consumer.heartbeat.interval.ms': 100,
    'group.min.session.timeout.ms': 1,
  };
}
