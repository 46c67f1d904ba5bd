// The rate limits of redrives. One node keeps them for a tenant, whichever nodes coordinate its groups.

/** How much of a second's allowance can be saved up. */
const BURST_SECONDS = 0.2;

export interface PermitRequest {
  readonly tenant: string;
  readonly redriveId: string;
  readonly recordsPerSecond: number;
  readonly partitionRecordsPerSecond: number;
  /** How many records are left, by `placeOf`. The first are served first. */
  readonly wants: readonly (readonly [place: string, recordCount: number])[];
}

interface Bucket {
  readonly rate: number;
  tokens: number;
  filledAtMs: number;
}

export class Permits {
  /** One that is absent is full. */
  private readonly buckets = new Map<string, Bucket>();

  constructor(
    private readonly tenantRate: number,
    private readonly partitionRate: number,
  ) {}

  /** How many records of each partition may go now, and `totalMax` at most in all. */
  grant(request: PermitRequest, totalMax: number, nowMs: number): number[] {
    const { tenant, redriveId } = request;
    for (const [name, bucket] of this.buckets) {
      bucket.tokens += (bucket.rate * (nowMs - bucket.filledAtMs)) / 1000;
      bucket.filledAtMs = nowMs;
      if (bucket.tokens >= capacityOf(bucket.rate)) this.buckets.delete(name);
    }
    let left = totalMax;
    return request.wants.map(([place, recordCount]) => {
      const buckets = [
        this.bucket(`tenant ${tenant}`, this.tenantRate, nowMs),
        this.bucket(`partition ${place}`, this.partitionRate, nowMs),
        this.bucket(`redrive ${redriveId} ${request.recordsPerSecond}`, request.recordsPerSecond, nowMs),
        this.bucket(`both ${redriveId} ${place}`, request.partitionRecordsPerSecond, nowMs),
      ];
      const granted = Math.floor(Math.min(left, recordCount, ...buckets.map(({ tokens }) => tokens)));
      for (const bucket of buckets) bucket.tokens -= granted;
      left -= granted;
      return granted;
    });
  }

  private bucket(name: string, rate: number, nowMs: number): Bucket {
    const bucket = this.buckets.get(name) ?? { rate, tokens: capacityOf(rate), filledAtMs: nowMs };
    this.buckets.set(name, bucket);
    return bucket;
  }
}

/** Above one record, so that what is left over of a token is not lost between two grants. */
function capacityOf(rate: number): number {
  return Math.max(1 + rate * 0.1, rate * BURST_SECONDS);
}
