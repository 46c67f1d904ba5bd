// What users wait on besides produce and fetch. docs/benchmark-timings.md describes the method.
import type { Part, Row } from '../part.js';
import { formatNumber } from '../report.js';
import { settle } from '../topics.js';
import { timeCommits } from '../timings/commits.js';
import { timeRebalances } from '../timings/rebalance.js';
import { timeSeeks } from '../timings/seek.js';
import { effortFor } from '../timings/timing.js';
import { timeManyTopics, timeOneTopic } from '../timings/topics.js';
import { prime } from '../warm-up.js';

/** The many topics come last, so that nothing else is timed in the heaps that they leave behind. */
const TIMINGS = {
  commits: timeCommits,
  rebalances: timeRebalances,
  seeks: timeSeeks,
  'one topic': timeOneTopic,
  'many topics': timeManyTopics,
};

export const run: Part = async (context, onProgress) => {
  const { options } = context;
  const rows = new Map<string, Row>();
  for (const [title, time] of Object.entries(TIMINGS)) {
    // kafkaSync differs only by a setting of the benchmark's own topics, on which no timing depends.
    for (const systemName of options.systems.filter((name) => name !== 'kafkaSync')) {
      try {
        const system = (await context.systems()).find(({ name }) => name === systemName)!;
        await prime(system, options.pace);
        for (const { name, unit, value } of await time(system, effortFor(options))) {
          console.log(`${name}, ${systemName}: ${formatNumber(value)} ${unit}`);
          rows.set(name, { ...rows.get(name), name, unit, [systemName]: value });
        }
        onProgress([...rows.values()]);
        await settle(system);
      } catch (error) {
        await context.fail(`timings, ${title}, ${systemName}`, error);
      }
    }
  }
  return [...rows.values()];
};
