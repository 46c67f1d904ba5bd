import { ErrorCode, errorName } from '../../../wire/errors.js';
import { ERASURES_PER_STEP } from '../../coordinator/erasure.js';
import type { OffsetsMachine } from '../../coordinator/groups/offsets-machine.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import type { RetryRecord } from '../../coordinator/retries/records.js';
import type { GroupRetries } from '../../coordinator/retries/store.js';
import { leftoversOf } from '../../coordinator/retries/tidying.js';
import { nextTurn, sleep } from '../../platform/clock.js';
import type { DeadLetterParts } from './dead-letters.js';
import type { RedriveService } from './redrives.js';

const PERIOD_MS = 100;
const AFTER_FAILURE_MS = 2000;
const GROUPS_PER_TURN = 200;

/** The work that no caller waits for. It has no timer while nothing waits on this node. */
export class RetryUpkeep {
  private isAwake = false;
  /** Since the last pass began. */
  private isWoken = false;
  private readonly busy = new WeakSet<GroupRetries>();

  constructor(
    private readonly parts: DeadLetterParts & { readonly fail: (error: unknown) => void },
    private readonly redrives: RedriveService,
  ) {}

  wake(): void {
    this.isWoken = true;
    if (this.isAwake) return;
    this.isAwake = true;
    this.run().catch(this.parts.fail);
  }

  private async run(): Promise<void> {
    const { clock, router, isStopped, fail } = this.parts;
    while (this.isAwake) {
      await sleep(clock, PERIOD_MS);
      if (isStopped()) return;
      this.isWoken = false;
      let count = 0;
      let hasWork = false;
      for (const machine of router.runtime.machines()) {
        for (const group of machine.retries.groups.values()) {
          this.look(machine, group, fail);
          hasWork ||= group.lanes.size > 0 || [...group.redrives.values()].some(({ state }) => state === 'running');
          if (++count % GROUPS_PER_TURN === 0) await nextTurn(clock);
        }
      }
      this.isAwake = hasWork || this.isWoken;
    }
  }

  private look(machine: OffsetsMachine, group: GroupRetries, fail: (error: unknown) => void): void {
    const { key } = group;
    if (this.parts.retries.desk.peek(key)?.machine !== machine) return;
    for (const [redriveId, { state }] of group.redrives)
      if (state === 'running') this.redrives.run(machine.retries, key, redriveId).catch(fail);
    if (this.busy.has(group)) return;
    this.busy.add(group);
    this.tend(machine, group).then(() => this.busy.delete(group), fail);
  }

  private async tend(machine: OffsetsMachine, group: GroupRetries): Promise<void> {
    const { retries, topics, clock } = this.parts;
    const { view, logger } = retries.desk.parts;
    const { key } = group;
    while (!leftoversOf(machine.retries, group, machine.groups, view).next().done)
      if ((await this.tidy(key, group)) !== ErrorCode.None) return;
    await retries.desk.payDebts(key, group.lanes.values());
    for (const lane of group.lanes.values()) if (lane.uncopied.size > 0) await retries.desk.largeBodies.copy(key, lane);
    let errorCode: ErrorCode = ErrorCode.None;
    for (const lane of group.lanes.values())
      if (lane.unpublished.size > 0) errorCode = (await topics.publish(lane)) || errorCode;
    if (errorCode === ErrorCode.None) return;
    logger.warn({ ...key, reason: errorName(errorCode) }, 'dead letters are not in their topic yet');
    await sleep(clock, AFTER_FAILURE_MS);
  }

  private tidy(key: GroupKey, group: GroupRetries): Promise<ErrorCode> {
    const { desk } = this.parts.retries;
    return desk.write<ErrorCode>(key, ({ store, machine }) => {
      if (store.groups.get(key) !== group) return { records: [], reply: ErrorCode.NotCoordinator };
      const records: RetryRecord[] = [];
      for (const [record, loss] of leftoversOf(store, group, machine.groups, desk.parts.view)) {
        if (loss !== undefined && record.kind === 'waiting') desk.telemetry.dropped(key, loss, 1);
        if (records.push(record) === ERASURES_PER_STEP) break;
      }
      return { records, reply: ErrorCode.None };
    });
  }
}
