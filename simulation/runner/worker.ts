// The entry of the bundle. It runs its share of the seeds and reports to the process that forked it.
import { runSeed } from '../run-seed.js';
import type { Job, Message, Tally } from './batch.js';

const job = JSON.parse(process.argv[2]!) as Job;
const tally: Tally = { seedCount: 0, eventCount: 0, simulatedMs: 0, cpuMs: 0, reached: {} };
const send = (message: Message): Promise<unknown> => new Promise((resolve) => process.send!(message, resolve));

let failureCount = 0;
for (let seed = job.from; seed < job.to && Date.now() < job.deadlineMs && failureCount < job.failuresMax;) {
  const lines: string[] = [];
  const { violation, reached, eventCount, simulatedMs } = await runSeed(
    seed,
    job.traces ? (line) => lines.push(line) : undefined,
  );
  if (job.traces) await send({ kind: 'trace', lines });
  if (violation !== undefined) {
    failureCount++;
    await send({ kind: 'failure', failure: { seed, ...violation } });
  }
  tally.seedCount++;
  tally.eventCount += eventCount;
  tally.simulatedMs += simulatedMs;
  for (const state of reached) tally.reached[state] = (tally.reached[state] ?? 0) + 1;
  seed += job.step;
}
const { user, system } = process.cpuUsage();
await send({ kind: 'tally', tally: { ...tally, cpuMs: (user + system) / 1000 } });
process.disconnect();
