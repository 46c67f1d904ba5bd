// For the tests of disks: a partition whose records are all in segments, and can each be told from the others.
import type { Probe } from '../../support/probe.js';
import type { TopicPartition } from '../../support/requests.js';
import { batchOf, range } from '../../support/values.js';

/** A batch this large goes straight to its segment. */
const RECORD_BYTES = 200 * 1024;

export const labelOf = ({ topic }: TopicPartition, offset: number): string => `<${topic}:${offset}>`;

export function largeText(to: TopicPartition, offset: number): string {
  return ''.padEnd(RECORD_BYTES, labelOf(to, offset));
}

/** Writes one record to a batch, into an empty partition. */
export async function fill(probe: Probe, to: TopicPartition, recordCount: number): Promise<void> {
  await probe.append(to, ...range(recordCount).map((offset) => batchOf([largeText(to, offset)])));
}

/** The offsets whose records read back exactly as `fill` wrote them. */
export async function intactOffsets(probe: Probe, from: TopicPartition): Promise<number[]> {
  return (await probe.readTexts(from)).flatMap((text, offset) => (text === largeText(from, offset) ? [offset] : []));
}
