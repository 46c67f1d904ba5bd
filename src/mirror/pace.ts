import type { Membership } from '../control/membership.js';
import type { Clock } from '../platform/clock.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';

/** What a mirror that has been idle may make up for. */
const BURST_MS = 250;
const CALL_TIMEOUT_MS = 500;

/** Bytes are paid for after they have come, with time. */
export class Allowance {
  private paidUpMs = -Infinity;

  constructor(readonly bytesPerSecond: number) {}

  /** Returns how long to wait before taking more. */
  spend(sizeBytes: number, nowMs: number): number {
    this.paidUpMs = Math.max(this.paidUpMs, nowMs - BURST_MS) + (sizeBytes * 1000) / this.bytesPerSecond;
    return Math.max(0, this.paidUpMs - nowMs);
  }
}

interface Spending {
  readonly mirrorId: string;
  readonly bytesPerSecond: number;
  readonly sizeBytes: number;
}

export interface PacerParts {
  readonly membership: Membership;
  readonly calls: PeerCalls;
  readonly clock: Clock;
}

/** Every node spends from the controller's allowance, so the rate goes to whichever partitions have the records. */
export class Pacer {
  private readonly allowances = new Map<string, Allowance>();
  private readonly ask: Procedure<Spending, number>;

  constructor(private readonly parts: PacerParts) {
    this.ask = parts.calls.define('mirrorPace', (spending: Spending) => Promise.resolve(this.spendHere(spending)));
  }

  /** Resolves to how long to wait. Without the controller, a node keeps to an equal share. */
  async spend(spending: Spending): Promise<number> {
    const { membership } = this.parts;
    const waitMs = await this.ask(membership.controllerId(), spending, CALL_TIMEOUT_MS);
    return waitMs ?? this.spendHere({ ...spending, sizeBytes: spending.sizeBytes * membership.liveNodes().length });
  }

  forget(mirrorId: string): void {
    this.allowances.delete(mirrorId);
  }

  private spendHere({ mirrorId, bytesPerSecond, sizeBytes }: Spending): number {
    let allowance = this.allowances.get(mirrorId);
    if (allowance?.bytesPerSecond !== bytesPerSecond)
      this.allowances.set(mirrorId, (allowance = new Allowance(bytesPerSecond)));
    return allowance.spend(sizeBytes, this.parts.clock.monotonicMs());
  }
}
