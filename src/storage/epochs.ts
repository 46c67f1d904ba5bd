/** A place in a log: after the marker of `epoch` and after every record below `offset`. */
export interface Position {
  readonly epoch: number;
  readonly offset: number;
}

/** Where every log starts, before its first marker. */
export const ORIGIN: Position = { epoch: -1, offset: 0 };

/** Epoch first: a longer log from an older epoch is behind. */
export function comparePositions(a: Position, b: Position): number {
  return a.epoch - b.epoch || a.offset - b.offset;
}

/**
 * A log's epoch markers, oldest first, each with the offset at which it stands. Markers take no offset, so several
 * may stand at the same one. The list is never empty, and its first entry covers the log's start offset.
 */
export type Markers = readonly Position[];

/** The epoch of the record at `offset`. */
export function epochOfRecord(markers: Markers, offset: number): number {
  let index = markers.length - 1;
  while (index > 0 && markers[index]!.offset > offset) index--;
  return markers[index]!.epoch;
}

/** The first marker of a later epoch. It stands where `epoch` ends. */
export function markerAfter(markers: Markers, epoch: number): Position | undefined {
  let next: Position | undefined;
  for (let index = markers.length - 1; index >= 0 && markers[index]!.epoch > epoch; index--) next = markers[index];
  return next;
}

export function containsPosition(markers: Markers, endOffset: number, position: Position): boolean {
  const marker = markers.find(({ epoch }) => epoch === position.epoch);
  return marker !== undefined && position.offset <= (markerAfter(markers, position.epoch)?.offset ?? endOffset);
}

/**
 * How far a log agrees with its leader's. One leader writes each epoch, so two logs that share a marker agree up to
 * it, and after it as far as both go. The leader's last epoch has no end, so its entries are never cut.
 */
export function commonPosition(markers: Markers, endOffset: number, leaderMarkers: Markers): Position | undefined {
  const leaderEpochs = new Set(leaderMarkers.map(({ epoch }) => epoch));
  const shared = markers.findLast(({ epoch }) => leaderEpochs.has(epoch));
  if (shared === undefined) return undefined;
  const ownEnd = markerAfter(markers, shared.epoch)?.offset ?? endOffset;
  const leaderEnd = markerAfter(leaderMarkers, shared.epoch)?.offset ?? Infinity;
  return { epoch: shared.epoch, offset: Math.min(ownEnd, leaderEnd) };
}
