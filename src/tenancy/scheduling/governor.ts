/** Each late write takes the pace down to this much of itself. */
const CUT = 0.7;
/** Writes that are late together have one cause. */
const CUT_GAP_MS = 10;
/** With these, the pace holds where about one write in a hundred is late, or one in two seconds if there are few. */
const GAIN_PER_WRITE = 1.003;
const GAIN_PER_SECOND = 1.2;
/** The usual latency falls ten times faster than it rises, so it stays near the best tenth, which no flood has touched. */
const USUAL_RISE = 1.005;
const USUAL_FALL = 0.95;
const USUAL_MS_MIN = 0.05;
/** Slowing is futile if writes call for this many cuts beyond the least pace, after that long in which queues could drain. */
const FUTILE_CUTS = 6;
const PATIENCE_MS = 3000;
const EXCUSE_FACTOR = 1.5;
/** An excuse shrinks to fit the slowest of this many writes, which are enough to show a delay that one in a hundred has. */
const ROUND_WRITES = 500;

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
  /** What this node's own writes call for, of its busy tenants and of its peers'. It can fall below the least pace. */
  wantedPace = 1;
  private usualMs: number | undefined;
  private learntMs = -Infinity;
  private cutMs = -Infinity;
  /** When a write last came while the least pace seemed enough. */
  private copedMs = -Infinity;
  /** No write is late that takes less. Slowing did not cure such latency, so it is that of the disks or the network. */
  private excusedMs = 0;
  private round = { count: 0, worstMs: 0 };

  constructor(private readonly rules: GovernorRules) {}

  /** Takes in a quiet tenant's small write, and says whether that lowered `wantedPace`. */
  judge(latencyMs: number, nowMs: number): boolean {
    const limitMs = Math.max(2 * this.learn(latencyMs, nowMs) + this.rules.slackMs, this.excusedMs);
    if (this.wantedPace >= this.rules.paceMin) this.copedMs = nowMs;
    if (latencyMs <= limitMs) {
      this.gain(GAIN_PER_WRITE);
      return false;
    }
    if (nowMs - this.cutMs < CUT_GAP_MS) return false;
    this.cutMs = nowMs;
    const hopelessPace = this.rules.paceMin * CUT ** FUTILE_CUTS;
    this.wantedPace = Math.max(this.wantedPace * CUT, hopelessPace);
    if (this.wantedPace === hopelessPace && nowMs - this.copedMs >= PATIENCE_MS) {
      this.excusedMs = EXCUSE_FACTOR * limitMs;
      this.wantedPace = this.rules.paceMin * CUT ** (FUTILE_CUTS / 2);
    }
    return true;
  }

  slowTo(pace: number): void {
    this.pace = Math.min(this.pace, Math.max(pace, this.rules.paceMin));
  }

  recover(elapsedMs: number): void {
    this.gain(GAIN_PER_SECOND ** (elapsedMs / 1000));
  }

  private gain(factor: number): void {
    this.pace = Math.min(this.pace * factor, 1);
    this.wantedPace = Math.min(this.wantedPace * factor, 1);
  }

  /** Returns the usual latency before this write. */
  private learn(latencyMs: number, nowMs: number): number {
    const { round } = this;
    const usualMs = (this.usualMs ??= Math.max(latencyMs, USUAL_MS_MIN));
    round.worstMs = Math.max(round.worstMs, latencyMs);
    // At a bounded rate, or a thousand writes in one bad moment would make that the usual.
    if (nowMs - this.learntMs < CUT_GAP_MS) return usualMs;
    this.learntMs = nowMs;
    this.usualMs = Math.max(usualMs * (latencyMs > usualMs ? USUAL_RISE : USUAL_FALL), USUAL_MS_MIN);
    if (++round.count === ROUND_WRITES) {
      this.excusedMs = Math.min(this.excusedMs, EXCUSE_FACTOR * round.worstMs);
      round.count = round.worstMs = 0;
    }
    return usualMs;
  }
}
