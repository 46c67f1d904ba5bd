import type { Log } from './log.js';

/**
 * A log's size without the records that a client has deleted, which stay on disk until their whole segment can go.
 * Within a segment they are taken to be of average size.
 */
export function retainedBytes({ sizeBytes, state }: Pick<Log, 'sizeBytes' | 'state'>): number {
  const { segments, firstOffset } = state;
  let laterBytes = sizeBytes;
  let baseOffset = segments[0]?.baseOffset ?? state.flushedOffset;
  for (const { endOffset, dataBytes } of segments) {
    if (endOffset > firstOffset) return laterBytes - deletedBytes(dataBytes, baseOffset, endOffset, firstOffset);
    laterBytes -= dataBytes;
    baseOffset = endOffset;
  }
  return Math.max(0, laterBytes - deletedBytes(laterBytes, baseOffset, state.endOffset, firstOffset));
}

function deletedBytes(sizeBytes: number, baseOffset: number, endOffset: number, firstOffset: number): number {
  return firstOffset <= baseOffset
    ? 0
    : Math.floor((sizeBytes * (firstOffset - baseOffset)) / (endOffset - baseOffset));
}
