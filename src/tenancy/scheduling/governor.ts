/** Each late write takes the pace down to this much of itself. */
const CUT = 0.7;
/** Writes that are late together have one cause. */
const CUT_GAP_MS = 10;
/** With these, the pace holds where about one write in a hundred is late, or one in two seconds if there are few. */
const GAIN_PER_WRITE = 1.003;
const GAIN_PER_SECOND = 1.2;
/** At the start of an excuse, to undo the slowing that was for nothing. */
const GAIN_PER_WRITE_EXCUSED = 1.02;
/** The usual latency falls ten times faster than it rises, so it stays near the best tenth, which no flood has touched. */
const USUAL_RISE = 1.005;
const USUAL_FALL = 0.95;
const USUAL_MS_MIN = 0.05;
/** Slowing is futile if writes call for this many cuts beyond the least pace, after that long in which queues could drain. */
const FUTILE_CUTS = 6;
const PATIENCE_MS = 3000;
const EXCUSE_FACTOR = 1.5;
/** A first excuse is brief, since a node that has just started has such moments too. One that is needed again lasts longer. */
const TERM_MS_MIN = 2000;
const TERM_MS_MAX = 300_000;
const TERM_GROWTH = 8;
const RECURRENCE_MS = 30_000;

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
  private excuse = { latencyMs: 0, termMs: 0, untilMs: -Infinity };

  constructor(private readonly rules: GovernorRules) {}

  /** Takes in a quiet tenant's small write, and says whether that lowered `wantedPace`. */
  judge(latencyMs: number, nowMs: number): boolean {
    const excusedMs = nowMs < this.excuse.untilMs ? this.excuse.latencyMs : 0;
    const limitMs = Math.max(2 * this.learn(latencyMs, nowMs) + this.rules.slackMs, excusedMs);
    if (this.wantedPace >= this.rules.paceMin) this.copedMs = nowMs;
    if (latencyMs <= limitMs) {
      const { termMs, untilMs } = this.excuse;
      this.gain(nowMs < untilMs - termMs + TERM_MS_MIN ? GAIN_PER_WRITE_EXCUSED : GAIN_PER_WRITE);
      return false;
    }
    if (nowMs - this.cutMs < CUT_GAP_MS) return false;
    this.cutMs = nowMs;
    const hopelessPace = this.rules.paceMin * CUT ** FUTILE_CUTS;
    this.wantedPace = Math.max(this.wantedPace * CUT, hopelessPace);
    if (this.wantedPace === hopelessPace && nowMs - this.copedMs >= PATIENCE_MS) {
      this.excuseUpTo(EXCUSE_FACTOR * limitMs, nowMs);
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

  private excuseUpTo(latencyMs: number, nowMs: number): void {
    const before = this.excuse;
    const hasRecurred = nowMs - before.untilMs < RECURRENCE_MS;
    const growth = nowMs < before.untilMs ? 1 : TERM_GROWTH;
    const termMs = hasRecurred ? Math.min(growth * before.termMs, TERM_MS_MAX) : TERM_MS_MIN;
    this.excuse = {
      latencyMs: Math.max(latencyMs, hasRecurred ? before.latencyMs : 0),
      termMs,
      untilMs: nowMs + termMs,
    };
  }

  private gain(factor: number): void {
    this.pace = Math.min(this.pace * factor, 1);
    this.wantedPace = Math.min(this.wantedPace * factor, 1);
  }

  /** Returns the usual latency before this write. */
  private learn(latencyMs: number, nowMs: number): number {
    const usualMs = (this.usualMs ??= Math.max(latencyMs, USUAL_MS_MIN));
    // At a bounded rate, or a thousand writes in one bad moment would make that the usual.
    if (nowMs - this.learntMs < CUT_GAP_MS) return usualMs;
    this.learntMs = nowMs;
    this.usualMs = Math.max(usualMs * (latencyMs > usualMs ? USUAL_RISE : USUAL_FALL), USUAL_MS_MIN);
    return usualMs;
  }
}
