import { majorityOf } from './assignment.js';

/** What a leader knows of one copy of its log, its own included. */
export interface Progress {
  readonly nodeId: number;
  /** As the copy itself reported it. Undefined until it has. */
  replicaId: number | undefined;
  /** How far the copy is durable in the leader's epoch; -1 while it lacks the epoch's marker. */
  matchedOffset: number;
  confirmedRound: number;
  /** How far the copy has durably deleted records at a client's request. */
  deletedOffset: number;
  connected: boolean;
  readonly hasRoom: boolean;
  /** Whether it keeps up. This is for clients and for changing voters, never for committing. */
  caughtUp: boolean;
}

/** A voter's place. Only the copy with the voter's replica id can fill it. */
export interface Seat {
  readonly replicaId: number;
  readonly progress: Progress;
}

export function matchedOffsetOf({ replicaId, progress }: Seat): number {
  return progress.replicaId === replicaId ? progress.matchedOffset : -1;
}

export function confirmedRoundOf({ replicaId, progress }: Seat): number {
  return progress.replicaId === replicaId ? progress.confirmedRound : -1;
}

export function deletedOffsetOf({ replicaId, progress }: Seat): number {
  return progress.replicaId === replicaId ? progress.deletedOffset : -1;
}

/** 1 if the seat's holder may still answer, else 0. */
export function reachabilityOf({ replicaId, progress }: Seat): number {
  return progress.connected && (progress.replicaId ?? replicaId) === replicaId ? 1 : 0;
}

/** 1 if the seat's holder can also take more records, else 0. */
export function writabilityOf(seat: Seat): number {
  return seat.progress.hasRoom ? reachabilityOf(seat) : 0;
}

export function isInSync(seat: Seat): boolean {
  return seat.progress.caughtUp && reachabilityOf(seat) === 1;
}

/** The highest value that a majority of every set has reached, and at least `copiesMin` of its seats. */
export function quorumValue(
  sets: readonly (readonly Seat[])[],
  valueOf: (seat: Seat) => number,
  copiesMin = 0,
): number {
  let lowest = Infinity;
  for (const seats of sets) {
    const needed = Math.max(majorityOf(seats.length), copiesMin);
    let highest = -1;
    for (const seat of seats) {
      const value = valueOf(seat);
      if (value <= highest) continue;
      let count = 0;
      for (const other of seats) if (valueOf(other) >= value) count++;
      if (count >= needed) highest = value;
    }
    lowest = Math.min(lowest, highest);
  }
  return lowest;
}
