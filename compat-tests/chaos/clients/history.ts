import type { Sighting } from '../../support/checkers/history.js';
import type { GroupReading, Reading } from '../checkers/offsets.js';
import { identify, type TimedSighting, valueOf, type Violation } from '../checkers/records.js';

export const TOPIC = 'chaos';
export const COPY_TOPIC = 'chaos-copy';
export const COPIER_GROUP = 'copiers';
export const PARTITION_COUNT = 6;

/** Each library has one kind of producer, and one group that bears its name. */
export const LIBRARIES = ['kafkajs', 'librdkafka'] as const;
export type Library = (typeof LIBRARIES)[number];

/** Everything that clients did and were told. */
export class History {
  readonly sentCounts = new Map<string, number>();
  readonly acknowledged: TimedSighting[] = [];
  /** In the order of arrival. `atMs` gives the order of events. */
  readonly worked = new Map<string, Required<TimedSighting>[]>(LIBRARIES.map((library) => [library, []]));
  /** What a `read_committed` consumer has seen of the copiers' output. */
  readonly copies: Sighting[] = [];
  readonly transactionCounts = { committed: 0, aborted: 0, dying: 0 };
  readonly committedReadings: GroupReading[] = [];
  readonly latestReadings: Reading[] = [];
  /** Those that need no checker, such as a client's fatal error. */
  readonly violations: Violation[] = [];

  nextValue(writer: string): Buffer {
    const sequence = this.sentCounts.get(writer) ?? 0;
    this.sentCounts.set(writer, sequence + 1);
    return valueOf(writer, sequence);
  }

  acknowledge(value: Buffer, partition: number, offset: number): void {
    this.acknowledged.push({ ...identify(value, partition, offset), atMs: performance.now() });
  }

  /** Counts from now on. A search of the whole history would stall the proxies, which share this process. */
  watchWork(groupId: string): (place: Pick<Sighting, 'partition' | 'offset'>) => number {
    const worked = this.worked.get(groupId)!;
    const fromIndex = worked.length;
    return ({ partition, offset }) =>
      worked.slice(fromIndex).filter((done) => done.partition === partition && done.offset === offset).length;
  }

  violated(kind: string, detail: string): void {
    this.violations.push({ kind, detail, atMs: performance.now() });
  }
}
