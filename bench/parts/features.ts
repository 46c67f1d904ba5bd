// Transactions, compaction and the consumer protocol. docs/benchmark-features.md describes the method.
import { committedReads } from '../features/committed-reads.js';
import { compaction } from '../features/compaction.js';
import { consumerRebalances } from '../features/consumer-rebalances.js';
import type { Feature, FeatureEffort, Prepared } from '../features/feature.js';
import { transactions } from '../features/transactions.js';
import type { Options } from '../options.js';
import type { Part, Row } from '../part.js';
import { formatNumber, median } from '../report.js';
import type { System } from '../systems.js';
import { type Connect, withConnections } from '../timings/connections.js';
import { effortFor, type Figure } from '../timings/timing.js';
import { quiet, settle } from '../topics.js';
import { prime } from '../warm-up.js';

const FEATURES = { transactions, read_committed: committedReads, compaction, rebalances: consumerRebalances };
const WARM_MS_MAX = 30_000;
const MEASURE_MS_MAX = 1000;

export const run: Part = async (context, onProgress) => {
  const rows: Row[] = [];
  for (const [title, feature] of Object.entries(FEATURES)) {
    try {
      // kafkaSync would sync the benchmark's own topics, but not the coordinators' logs.
      const systems = (await context.systems()).filter(({ name }) => name !== 'kafkaSync');
      rows.push(...(await withConnections((connect) => compare(feature, systems, context.options, connect))));
      onProgress(rows);
    } catch (error) {
      await context.fail(`features, ${title}`, error);
    }
  }
  return rows;
};

async function compare(
  feature: Feature,
  systems: readonly System[],
  options: Options,
  connect: Connect,
): Promise<Row[]> {
  const effort = featureEffortFor(options);
  const sides: { system: System; prepared: Prepared; figures: Figure[] }[] = [];
  for (const system of systems) {
    await prime(system, options.pace);
    sides.push({ system, prepared: await onSide(system, () => feature(system, effort, connect)), figures: [] });
  }
  for (let round = 0; round < effort.roundCount; round++) {
    for (const { system, prepared, figures } of round % 2 === 0 ? sides : sides.toReversed()) {
      for (const figure of await onSide(system, () => prepared.measure())) {
        console.log(`${figure.name}, ${system.name}: ${formatNumber(figure.value)} ${figure.unit}`);
        figures.push(figure);
      }
    }
  }
  const rows = new Map<string, Row>();
  for (const { system, prepared, figures } of sides) {
    await onSide(system, () => prepared.finish());
    await settle(system);
    for (const { name, unit } of figures) {
      const values = figures.filter((figure) => figure.name === name).map(({ value }) => value);
      rows.set(name, { ...rows.get(name), name, unit, [system.name]: median(values) });
    }
  }
  return [...rows.values()];
}

/** Leaves the system quiet for the other's turn, and names it in a failure. */
async function onSide<Result>(system: System, act: () => Promise<Result>): Promise<Result> {
  try {
    const result = await act();
    await quiet(system);
    return result;
  } catch (cause) {
    throw new Error(system.name, { cause });
  }
}

function featureEffortFor(options: Options): FeatureEffort {
  const effort = effortFor(options);
  return {
    ...effort,
    warmMsMax: Math.min(effort.warmMsMax, WARM_MS_MAX),
    measureMs: Math.min(effort.measureMs, MEASURE_MS_MAX),
    sizeShare: options.isQuick ? 0.1 : 1,
  };
}
