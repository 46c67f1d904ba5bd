// What users wait on besides produce and fetch. docs/benchmark-timings.md describes the method.
import type { Part, Row } from '../part.js';
import { formatNumber } from '../report.js';
import { settle } from '../topics.js';
import { timeCommits } from '../timings/commits.js';
import { timeRebalances } from '../timings/rebalance.js';
import { timeSeeks } from '../timings/seek.js';
import { effortFor } from '../timings/timing.js';
import { timeManyTopics, timeOneTopic } from '../timings/topics.js';

/** The many topics come last, so that nothing else is timed in the heaps that they leave behind. */
const TIMINGS = [timeCommits, timeRebalances, timeSeeks, timeOneTopic, timeManyTopics];

export const run: Part = async (context) => {
  // kafkaSync differs only by a setting of the benchmark's own topics, on which no timing depends.
  const systems = (await context.systems()).filter(({ name }) => name !== 'kafkaSync');
  const effort = effortFor(context.options);
  const rows = new Map<string, Row>();
  for (const time of TIMINGS) {
    for (const system of systems) {
      for (const { name, unit, value } of await time(system, effort)) {
        console.log(`${name}, ${system.name}: ${formatNumber(value)} ${unit}`);
        rows.set(name, { ...rows.get(name), name, unit, [system.name]: value });
      }
      await settle(system);
    }
  }
  return [...rows.values()];
};
