// The arithmetic of `quorate plan`. Sizes are in bytes and times in seconds.
const DAY_SECONDS = 86_400;
const ZONES = 3;

export interface Workload {
  readonly recordsPerSecond: number;
  readonly recordBytes: number;
  readonly peakFactor: number;
  readonly peakSeconds: number;
  readonly retentionSeconds: number;
  readonly replicas: number;
  /** Either how fast consumers can read, or how soon a peak's backlog must be gone. */
  readonly catchUp: { readonly bytesPerSecond: number } | { readonly seconds: number };
  readonly partitionBytesPerSecond: number;
  /** What one broker can write, as a leader and as a follower together. */
  readonly brokerBytesPerSecond: number;
  readonly brokerDiskBytes: number;
  readonly headroomPercent: number;
}

export interface Capacity {
  readonly bytesPerSecond: number;
  readonly peakBytesPerSecond: number;
  readonly bytesPerDay: number;
  readonly replicatedBytesPerDay: number;
  /** All replicas of what is retained at the ordinary rate. */
  readonly diskBytes: number;
  /** With one peak on top of that, and the headroom. */
  readonly diskBytesWithHeadroom: number;
  readonly backlogBytes: number;
  readonly drainBytesPerSecond: number;
  /** Null if consumers never catch up. */
  readonly catchUpSeconds: number | null;
  readonly partitions: number;
  readonly partitionsWithHeadroom: number;
  readonly brokersForThroughput: number;
  readonly brokersForDisk: number;
  readonly brokers: number;
}

/** Consumers are taken to keep only the ordinary rate during a peak, and to speed up after it. */
export function planCapacity(load: Workload): Capacity {
  const { replicas, catchUp } = load;
  const withHeadroom = (amount: number): number => (amount * (100 + load.headroomPercent)) / 100;
  const bytesPerSecond = load.recordsPerSecond * load.recordBytes;
  const peakBytesPerSecond = bytesPerSecond * load.peakFactor;
  const surgeBytesPerSecond = peakBytesPerSecond - bytesPerSecond;
  const backlogBytes = surgeBytesPerSecond * load.peakSeconds;
  const diskBytes = bytesPerSecond * load.retentionSeconds * replicas;
  const surgeDiskBytes = surgeBytesPerSecond * Math.min(load.peakSeconds, load.retentionSeconds) * replicas;
  const diskBytesWithHeadroom = withHeadroom(diskBytes + surgeDiskBytes);

  const drainBytesPerSecond =
    'seconds' in catchUp ? bytesPerSecond + backlogBytes / catchUp.seconds : catchUp.bytesPerSecond;
  const spareBytesPerSecond = drainBytesPerSecond - bytesPerSecond;
  const keepsUp = spareBytesPerSecond > 0 || (spareBytesPerSecond === 0 && backlogBytes === 0);
  const drainSeconds = 'seconds' in catchUp ? catchUp.seconds : backlogBytes / spareBytesPerSecond;

  const busiestBytesPerSecond = Math.max(peakBytesPerSecond, drainBytesPerSecond);
  const partitions = roundedUp(busiestBytesPerSecond / load.partitionBytesPerSecond);
  const brokersForThroughput = roundedUp(withHeadroom(peakBytesPerSecond * replicas) / load.brokerBytesPerSecond);
  const brokersForDisk = roundedUp(diskBytesWithHeadroom / load.brokerDiskBytes);
  // Every zone holds an equal share, so each needs as many brokers.
  const zones = Math.min(replicas, ZONES);
  return {
    bytesPerSecond,
    peakBytesPerSecond,
    bytesPerDay: bytesPerSecond * DAY_SECONDS,
    replicatedBytesPerDay: bytesPerSecond * DAY_SECONDS * replicas,
    diskBytes,
    diskBytesWithHeadroom,
    backlogBytes,
    drainBytesPerSecond,
    catchUpSeconds: keepsUp ? (backlogBytes === 0 ? 0 : drainSeconds) : null,
    partitions,
    partitionsWithHeadroom: roundedUp(withHeadroom(partitions)),
    brokersForThroughput,
    brokersForDisk,
    brokers: zones * Math.ceil(Math.max(brokersForThroughput, brokersForDisk, replicas) / zones),
  };
}

/** A quotient that is whole but for rounding error must not become the next number. */
function roundedUp(value: number): number {
  return Math.max(1, Math.ceil(Number(value.toPrecision(12))));
}
