/** Each late write takes the pace down to this much of itself. */
const CUT = 0.7;
/** Writes that are late together have one cause. */
export const CUT_GAP_MS = 10;
/** With these, the pace holds where about one write in a hundred is late, or one in two seconds if there are few. */
const GAIN_PER_WRITE = 1.003;
const GAIN_PER_SECOND = 1.2;
/** The usual latency falls ten times faster than it rises, so it stays near the best tenth, which no flood has touched. */
const USUAL_RISE = 1.005;
const USUAL_FALL = 0.95;
const USUAL_MS_MIN = 0.05;

export interface GovernorRules {
  /** Above 0 and at most 1. */
  readonly paceMin: number;
  /** A write is late if it takes this much more than twice the usual time. */
  readonly slackMs: number;
}

/**
 * Finds how hard busy tenants can work a node before quiet ones notice. Taking turns is not enough for that, because
 * the disk, the network, the followers and the kernel have queues of their own, which only a slower pace keeps short.
 */
export class Governor {
  /** The part of the node's time that busy tenants may take together. At 1 they never rest. */
  pace = 1;
  private usualMs: number | undefined;
  private learntMs = -Infinity;
  private cutMs = -Infinity;

  constructor(private readonly rules: GovernorRules) {}

  /** Takes in a quiet tenant's small write, and says whether it was late. */
  judge(latencyMs: number, nowMs: number): boolean {
    const usualMs = (this.usualMs ??= Math.max(latencyMs, USUAL_MS_MIN));
    // At a bounded rate, or a thousand writes in one bad moment would make that the usual.
    if (nowMs - this.learntMs >= CUT_GAP_MS) {
      this.learntMs = nowMs;
      this.usualMs = Math.max(usualMs * (latencyMs > usualMs ? USUAL_RISE : USUAL_FALL), USUAL_MS_MIN);
    }
    const isLate = latencyMs > 2 * usualMs + this.rules.slackMs;
    if (!isLate) this.pace = Math.min(this.pace * GAIN_PER_WRITE, 1);
    return isLate;
  }

  cut(nowMs: number): void {
    if (nowMs - this.cutMs < CUT_GAP_MS) return;
    this.cutMs = nowMs;
    this.pace = Math.max(this.pace * CUT, this.rules.paceMin);
  }

  recover(elapsedMs: number): void {
    this.pace = Math.min(this.pace * GAIN_PER_SECOND ** (elapsedMs / 1000), 1);
  }
}
