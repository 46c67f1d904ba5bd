// Judges a group's position here against a source at which it may be moving. No I/O.
import type { HeldPosition } from '../cutover/positions.js';

/** The source's positions in one partition since the comparison began. */
export interface Span {
  readonly least: number;
  readonly most: number;
  /** As of the last look. */
  readonly metadata: string;
}

export interface Circumstances {
  /** A member subscribes to the topic here. */
  readonly isRead: boolean;
  readonly isPromoted: boolean;
  /** Of the copied records. No position is copied beyond it. */
  readonly sourceEndOffset: number;
}

/** `pending` may yet be put right by the next copy. */
export function judgePosition(
  held: HeldPosition | null,
  { least, most, metadata }: Span,
  { isRead, isPromoted, sourceEndOffset }: Circumstances,
): 'equal' | 'moved' | 'pending' | 'different' {
  const isWithin = held !== null && held.offset >= Math.min(least, sourceEndOffset) && held.offset <= most;
  if (isWithin && (least < most || held.isOwn || held.metadata === metadata)) return 'equal';
  if (held?.isOwn === true && (isRead || isPromoted)) return 'moved';
  return isPromoted || isRead || (held?.isOwn === true && held.offset > most) ? 'different' : 'pending';
}
