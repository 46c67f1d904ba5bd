// A disk that takes 2 ms longer over every sync, as network volumes do.
import { findOnPath } from '../../scripts/tools/command.js';
import type { Pace, SystemName } from '../options.js';
import type { Part, Row } from '../part.js';
import { comparePeaks } from '../peaks.js';
import { scenarioName, scenarioOf } from '../scenarios.js';
import { Stage } from '../stage.js';
import { startSystems, type System } from '../systems.js';

const DELAY_MS = 2;

/** Quorate opens its files with O_DSYNC, so each of its writes is a sync. */
const SYNC_CALLS: Partial<Record<SystemName, string>> = {
  quorate: 'fsync,fdatasync,pwrite64,pwritev',
  kafkaSync: 'fsync,fdatasync',
};

export const run: Part = async (context) => {
  const strace = findOnPath('strace');
  if (strace === undefined) throw new Error('the part slow-sync needs strace');
  const systems: System[] = [];
  const rows: Row[] = [];
  try {
    for (const name of context.options.systems) {
      const calls = SYNC_CALLS[name];
      if (calls === undefined) continue;
      // The filter stops a thread at these calls only, and -D leaves the broker the process id that was launched.
      const tracing = ['-D', '-f', '--seccomp-bpf', '-qq', '-o', '/dev/null', `--trace=${calls}`, '--signal=none'];
      const commandPrefix = [strace, ...tracing, `--inject=${calls}:delay_exit=${DELAY_MS}ms`];
      const options = { ...context.options, systems: [name] };
      systems.push(...(await startSystems({ ...context, options }, { commandPrefix })));
    }
    for (const system of systems) await expectDelay(system, context.options.pace);
    for (const scenario of ['a', 'b'].map(scenarioOf)) {
      rows.push(...(await comparePeaks(scenarioName(scenario), systems, scenario, context.options.pace)));
    }
  } finally {
    for (const system of systems) await system.stop();
  }
  return rows;
};

async function expectDelay(system: System, pace: Pace): Promise<void> {
  const fastestMs = await Stage.run(system, { ...scenarioOf('c'), connectionCount: 3 }, pace, async (stage) => {
    await stage.trial({ bytesPerSecond: Infinity, durationMs: 500 });
    return stage.load.latenciesUs.min / 1000;
  });
  if (fastestMs < DELAY_MS)
    throw new Error(`${system.name} acknowledged in ${fastestMs} ms, so its syncs are not slowed`);
}
