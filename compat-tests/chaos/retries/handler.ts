// What both kinds of member share: their arguments, and a handler that fails.
import { existsSync, openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Dice } from '../rig/dice.js';
import type { Handling, Logged } from './checker.js';

export interface MemberPlan {
  readonly seed: string;
  readonly group: string;
  readonly topic: string;
  readonly brokers: string[];
  readonly urls: string[];
  readonly historyFile: string;
  /** Once it exists, handlers no longer fail. */
  readonly healedFile: string;
}

export const plan = JSON.parse(process.argv[2]!) as MemberPlan;
const history = openSync(plan.historyFile, 'a');
const dice = new Dice(plan.seed);

/** One record in twenty often fails, and of those one in four fails for good until it is redriven. */
export async function handle(record: Logged): Promise<void> {
  const note = (event: Handling['event']): number =>
    writeSync(history, `${JSON.stringify({ ...record, group: plan.group, event })}\n`);
  note('started');
  const nature = new Dice(record.value).below(80);
  // Now and then it takes long enough for a kill or a rebalance to fall within it.
  if (dice.below(20) === 0) await sleep(10);
  if (nature >= 4 || dice.below(10) >= 6 || existsSync(plan.healedFile)) return void note('succeeded');
  note('failed');
  throw Object.assign(new Error('it failed by design'), { retriable: nature > 0 });
}
