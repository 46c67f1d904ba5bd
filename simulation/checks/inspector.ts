import type { PartitionInfo } from '../../src/control/view.js';
import type { RunningNode } from '../../src/node.js';
import type { Partition } from '../../src/partition/partition.js';
import type { Leader } from '../../src/replication/leader.js';
import type { Markers } from '../../src/storage/epochs.js';
import { isPiece, type Piece } from '../../src/storage/log-state.js';
import type { ObjectServer } from '../fakes/objects.js';
import type { World } from '../fakes/world.js';
import type { Machine } from '../machine.js';
import type { History } from './history.js';
import { findUnstored } from './tiers.js';

/** A copy as it was after its node's previous event. */
interface Seen {
  readonly history: History;
  leader: Leader | undefined;
  /** As they were when the copy began to lead. Retention may drop some in the event that commits their records. */
  leaderMarkers: Markers;
  isEstablished: boolean;
  startOffset: number;
  endOffset: number;
  commitOffset: number;
  cleanOffset: number;
  revision: number;
  lastPiece: Piece | undefined;
}

/** Looks inside a node after each of its events, and holds every copy against its partition's history. */
export class Inspector {
  private readonly seen = new Map<Partition, Seen>();

  constructor(
    private readonly world: World,
    private readonly machine: Machine,
    private readonly node: RunningNode,
    private readonly objects: ObjectServer,
    private readonly historyOf: (info: PartitionInfo) => History,
  ) {}

  readonly look = (): void => {
    for (const copy of this.node.partitions.byLogId.values()) {
      const seen = this.seen.get(copy) ?? this.meet(copy);
      const { log, replica } = copy;
      if (log.state.compaction.cleanOffset !== seen.cleanOffset) this.cleanMoved(copy, seen);
      if (log.state.endOffset !== seen.endOffset) this.endMoved(copy, seen);
      if (replica.leader !== undefined && replica.leader !== seen.leader) this.beganToLead(copy, seen, replica.leader);
      if (log.commitOffset !== seen.commitOffset) this.commitMoved(copy, seen);
      if (!seen.isEstablished && copy.leader !== undefined) this.beganToServe(copy, seen, copy.leader);
      if (copy.config.isTiered) this.lookAtExpiry(copy, seen);
      if (log.state.startOffset !== seen.startOffset) this.startMoved(copy, seen);
      seen.leader = replica.leader;
      this.lookAtPieces(copy, seen);
    }
  };

  private meet(copy: Partition): Seen {
    const { identity, startOffset, endOffset, markers } = copy.log.state;
    this.note(
      copy,
      `has replica ${identity.replicaId}, from ${startOffset} to ${endOffset} ${JSON.stringify(markers)}`,
    );
    this.machine.replicaIds.add(identity.replicaId);
    const seen: Seen = {
      history: this.historyOf(copy.info),
      leader: undefined,
      leaderMarkers: [],
      isEstablished: false,
      startOffset,
      endOffset,
      commitOffset: 0,
      cleanOffset: 0,
      revision: 0,
      lastPiece: undefined,
    };
    this.seen.set(copy, seen);
    return seen;
  }

  private lookAtPieces({ log }: Partition, seen: Seen): void {
    const last = log.state.segments.at(-1);
    if (last === seen.lastPiece) return;
    // A repair also puts a file in the place of a piece, but only on a damaged drive.
    if (last && !isPiece(last) && last.endOffset === seen.lastPiece?.endOffset && !this.machine.isDamaged) {
      this.world.reach('pieces were moved');
      if (last.baseOffset < seen.lastPiece.baseOffset) this.world.reach('a piece joined older batches');
    }
    seen.lastPiece = isPiece(last) ? last : undefined;
  }

  private endMoved(copy: Partition, seen: Seen): void {
    const { tail, state } = copy.log;
    if (this.world.trace) this.note(copy, `ends at ${state.endOffset} in epoch ${state.lastEpoch}`);
    if (state.endOffset < seen.endOffset) this.world.reach('a log was truncated');
    if (state.startOffset > seen.endOffset) this.world.reach("a copy began anew at its leader's start");
    const from = Math.max(seen.endOffset, state.startOffset);
    seen.endOffset = state.endOffset;
    if (from >= state.endOffset) return;
    this.world.reach(copy.leader === undefined ? 'a follower appended' : 'a leader appended');
    for (const chunk of tail.read(from, state.endOffset, Infinity)!.chunks) seen.history.noteWritten(chunk);
  }

  private beganToLead(copy: Partition, seen: Seen, leader: Leader): void {
    const { history } = seen;
    const { markers, startOffset, endOffset } = copy.log.state;
    this.note(copy, `leads epoch ${leader.epoch} from ${endOffset}`);
    this.world.reach(leader.epoch > 0 ? 'a new leader was elected' : 'a first leader was elected');
    if (endOffset > history.endOffset) this.world.reach('a new leader had records that were not committed');
    if (copy.info.assignment.nextVoters !== null) this.world.reach('both sets of voters were in force');
    history.noteLeader(leader.epoch, leader);
    seen.leader = leader;
    seen.leaderMarkers = [...markers];
    seen.isEstablished = false;
    // One that hears of its election only after a later one cannot commit anything.
    if (leader.epoch < history.commitEpoch) this.world.reach('a leader began after its successor');
    else if (endOffset < history.endOffset || !history.agreesBelow(markers, startOffset, history.endOffset)) {
      const detail = `${this.machine.host} leads epoch ${leader.epoch} without the records below ${history.endOffset}`;
      history.violate('leaders have everything', detail);
    }
  }

  private commitMoved(copy: Partition, seen: Seen): void {
    const { history } = seen;
    const { commitOffset, state } = copy.log;
    if (this.world.trace) this.note(copy, `commits below ${commitOffset}`);
    if (seen.leader !== undefined) {
      this.world.reach('records were committed');
      history.commit(seen.leaderMarkers, commitOffset);
    }
    // A copy that may have missed tombstones starts over.
    const mayFall = history.keys !== undefined && copy.log.revision > seen.revision && seen.leader === undefined;
    seen.revision = copy.log.revision;
    if (
      (commitOffset < seen.commitOffset && !mayFall) ||
      !history.agreesBelow(state.markers, state.startOffset, commitOffset)
    )
      history.violate('committed prefixes agree', `${this.machine.host} differs below ${commitOffset}`);
    seen.commitOffset = commitOffset;
    // Compaction can settle a batch for a copy that has yet to be sent its marker.
    const known = history.keys === undefined ? state.endOffset : Infinity;
    const undecided = history.isolation.findUndecided(state.startOffset, copy.decidedOffset, known);
    if (undecided !== undefined)
      history.violate('stable means decided', `${this.machine.host} takes the batch at ${undecided} for decided`);
  }

  /** A leader serves only once it knows all that is committed, which takes its own marker on a majority. */
  private beganToServe(copy: Partition, seen: Seen, { epoch }: Leader): void {
    const { history } = seen;
    seen.isEstablished = true;
    if (epoch >= history.commitEpoch && copy.log.commitOffset < history.endOffset)
      history.violate('offsets only grow', `${this.machine.host} serves epoch ${epoch} below ${history.endOffset}`);
  }

  private cleanMoved(copy: Partition, seen: Seen): void {
    const { compaction } = copy.log.state;
    this.note(copy, `is clean to ${compaction.cleanOffset}, with its horizon at ${compaction.horizonOffset}`);
    this.world.reach(copy.isInternal ? "a coordinator's log was compacted" : 'a topic was compacted');
    if (compaction.cleanOffset > seen.history.endOffset)
      seen.history.violate('clean means clean', `${this.machine.host} has compacted what is not committed`);
    seen.cleanOffset = compaction.cleanOffset;
  }

  /** A tiered partition's records expire by a deletion, and its start offset says only what is local. */
  private lookAtExpiry({ log, config }: Partition, { history }: Seen): void {
    const { deletedOffset } = log.state;
    if (deletedOffset <= history.keptOffset) return;
    if (config.retentionMs < 0 && config.retentionBytes < 0)
      history.violate('only retention deletes', `${this.machine.host} hides the records below ${deletedOffset}`);
    this.world.reach('tiered records expired');
    history.startOffset = deletedOffset;
  }

  private startMoved(copy: Partition, seen: Seen): void {
    const { history } = seen;
    const { startOffset } = copy.log.state;
    const { retentionMs, retentionBytes } = copy.config;
    this.note(copy, `starts at ${startOffset}`);
    if (copy.config.isTiered) {
      const unstored = findUnstored(this.objects, copy.info, history.keptOffset, (seen.startOffset = startOffset));
      // A node that lags may not know yet that the topic has been deleted, and its objects with it.
      if (unstored !== undefined && !history.isBeingDeleted)
        history.violate('local goes after remote', `the store lacks offset ${unstored}`);
      if (startOffset > history.keptOffset) this.world.reach('records left the local disks');
      return;
    }
    this.world.reach('retention deleted records');
    const mayExpire = retentionMs >= 0 || retentionBytes >= 0;
    if (startOffset > (mayExpire ? history.endOffset : history.deletableOffset))
      history.violate('only retention deletes', `${this.machine.host} starts at ${startOffset}`);
    history.startOffset = Math.max(history.startOffset, (seen.startOffset = startOffset));
  }

  private note({ info }: Partition, event: string): void {
    this.machine.note(`log ${info.logId} ${event}`);
  }
}
