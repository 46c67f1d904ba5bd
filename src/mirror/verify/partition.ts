import { batchEndOffset, batchIsControl, batchRecordCount } from '../../../wire/batch.js';
import { SourceError } from '../source/connection.js';
import { Comparison, type Difference, DOUBTS_MAX } from './comparison.js';
import { areIdentical, Cursor, type CursorHost, type Side } from './cursor.js';

export interface PartitionTask {
  readonly source: Side;
  readonly copy: Side;
  readonly mayBeCompacted: boolean;
  /** Where the copied records end, if the partition has been promoted. */
  readonly promotedAt: number | undefined;
  readonly host: CursorHost;
  readonly onCompared: (recordCount: number) => void;
}

/** Compares all that the source had decided when the call began. Rejects with SourceError if it cannot tell. */
export async function verifyPartition(task: PartitionTask): Promise<Difference[]> {
  const { source, copy, promotedAt, host } = task;
  const comparison = new Comparison(task.mayBeCompacted);
  // In this order, a copy that follows its source is never seen to start or end later.
  const ours = await host.persist(() => copy.bounds());
  const theirs = await host.persist(() => source.bounds());
  if (promotedAt === undefined && ours.startOffset > theirs.startOffset)
    comparison.differ(theirs.startOffset, `The copy starts only at ${ours.startOffset}.`);
  if (promotedAt !== undefined && theirs.endOffset > promotedAt)
    comparison.differ(promotedAt, `The source goes on to ${theirs.endOffset}, beyond the promotion.`);
  const copiedEnd = promotedAt ?? ours.endOffset;
  // A new leader's high watermark may lag for a moment.
  if (copiedEnd > theirs.endOffset)
    await reach(source, 'endOffset', copiedEnd, host, 'the source ends before the copy');

  const fromOffset = Math.max(ours.startOffset, theirs.startOffset);
  const endOffset = Math.min(theirs.stableOffset, promotedAt ?? Infinity);
  if (ours.stableOffset < endOffset) await reach(copy, 'stableOffset', endOffset, host, 'the copy is behind');
  const cursors = [source, copy].map((side) => new Cursor(side, host, fromOffset, endOffset)) as [Cursor, Cursor];
  const [a, b] = cursors;
  while (!comparison.isFull) {
    if (a.needsFilling || b.needsFilling) await Promise.all([a.fill(), b.fill()]);
    const offset = Math.min(a.offset, b.offset);
    if (offset >= endOffset) break;
    if (!comparison.hasDoubts && areIdentical(a.batch, b.batch)) {
      const { bytes } = a.batch!;
      if (!batchIsControl(bytes, 0))
        task.onCompared(Math.min(batchRecordCount(bytes, 0), batchEndOffset(bytes, 0) - fromOffset));
      a.skipBatch();
      b.skipBatch();
      continue;
    }
    const closed = cursors.find((cursor) => cursor.offset === offset && cursor.entry === undefined);
    if (closed !== undefined) {
      await closed.openBatch();
      await host.breathe();
      continue;
    }
    const [first, second] = cursors.map((cursor) => (cursor.offset === offset ? cursor.take() : undefined));
    if (offset < Math.max(fromOffset, a.startOffset, b.startOffset)) continue;
    comparison.add(first, second);
    if (first !== undefined && second !== undefined && !first.isMarker) task.onCompared(1);
  }
  if (comparison.isFull) return comparison.differences;

  // What made one side drop a record may have been written since the comparison began.
  let startOffset = 0;
  for (const [side, cursor] of [
    [copy, b],
    [source, a],
  ] as const) {
    if (!comparison.hasDoubts) break;
    const bounds = await host.persist(() => side.bounds());
    startOffset = Math.max(startOffset, bounds.startOffset);
    cursor.endOffset = bounds.stableOffset;
    for (await cursor.fill(); comparison.hasDoubts && cursor.offset < Infinity; await cursor.fill()) {
      if (cursor.entry === undefined) await cursor.openBatch();
      for (let entry; (entry = cursor.take());) comparison.supersede(entry);
      await host.breathe();
    }
  }
  comparison.conclude(startOffset);
  if (comparison.hasOverflowed && comparison.differences.length === 0)
    throw new SourceError(`one side has compacted over ${DOUBTS_MAX} keys more than the other`);
  return comparison.differences;
}

function reach(side: Side, bound: 'endOffset' | 'stableOffset', offset: number, host: CursorHost, problem: string) {
  return host.persist(async () => {
    const reached = (await side.bounds())[bound];
    if (reached < offset) throw new SourceError(`${problem}: it is at offset ${reached}, and not yet at ${offset}`);
  });
}
