import { type Clock, nextTurn } from '../platform/clock.js';
import type { Lane } from '../tenancy/scheduling/lanes.js';
import type { Scheduler } from '../tenancy/scheduling/scheduler.js';

/** Work on records yields after about this many of their bytes, which takes under a millisecond. */
export const SLICE_BYTES = 256 * 1024;

/** Work that yields wherever it can be left for later. */
export type Work<Result> = Generator<void, Result, void>;

/** Does long work for a tenant without a long turn of the event loop, and charges the tenant for it. */
export class Slicer {
  constructor(private readonly parts: { readonly clock: Clock; readonly scheduler: Pick<Scheduler, 'shareOf'> }) {}

  async run<Result>(tenant: string, lane: Lane, work: Work<Result>): Promise<Result> {
    const share = this.parts.scheduler.shareOf(tenant);
    for (let next = lane; ; next = 'plain') {
      const step = await share.run(next, () => work.next());
      if (step.done === true) return step.value;
      await nextTurn(this.parts.clock);
    }
  }
}
