/** Bytes count for one or two of these. What takes longer waits for a stalled partition or a group, and is in no queue. */
export const FLIGHT_PERIOD_MS = 100;

/** The bytes that a tenant has on their way to or from the disks. */
export class Flight {
  private period = 0;
  private newBytes = 0;
  private oldBytes = 0;

  bytesAt(nowMs: number): number {
    this.advance(nowMs);
    return this.newBytes + this.oldBytes;
  }

  add(sizeBytes: number, nowMs: number): void {
    this.advance(nowMs);
    this.newBytes += sizeBytes;
  }

  remove(sizeBytes: number, addedMs: number): void {
    const age = this.period - periodOf(addedMs);
    if (age === 0) this.newBytes -= sizeBytes;
    else if (age === 1) this.oldBytes -= sizeBytes;
  }

  private advance(nowMs: number): void {
    const period = periodOf(nowMs);
    if (period === this.period) return;
    this.oldBytes = period === this.period + 1 ? this.newBytes : 0;
    this.newBytes = 0;
    this.period = period;
  }
}

function periodOf(timeMs: number): number {
  return Math.floor(timeMs / FLIGHT_PERIOD_MS);
}
