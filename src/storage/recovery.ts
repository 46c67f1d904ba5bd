import { batchBaseOffset, batchEndOffset, batchLeaderEpoch } from '../../wire/batch.js';
import { cutGap } from '../../wire/thinned-batch.js';
import type { Disk } from '../platform/disk.js';
import { type Random, randomId } from '../platform/random.js';
import type { Logger } from '../telemetry/logger.js';
import {
  CHECKPOINT_PATH,
  type CheckpointEntry,
  type CheckpointHeader,
  readCheckpoint,
  writeCheckpoint,
} from './checkpoint.js';
import { readDurableMark, writeDurableMark } from './durable-mark.js';
import { epochOfRecord, type Position } from './epochs.js';
import { DamageError } from './errors.js';
import {
  fileNumberOf,
  fileNumbersIn,
  JOURNAL_DIRECTORY,
  type JournalCursor,
  type JournalEvent,
  RecordKind,
} from './journal-format.js';
import { replayJournal } from './journal-replay.js';
import type { StorageLimits } from './limits.js';
import { type DerivedState, LogState } from './log-state.js';
import { SEGMENT_DIRECTORY, serialInName } from './segment-format.js';

export interface RecoveredLog<Derived extends DerivedState> extends CheckpointEntry<Derived> {
  /** The batches that only the journal has, in order. */
  batches: Buffer[];
}

export interface Recovered<Derived extends DerivedState> {
  readonly header: CheckpointHeader;
  readonly journalEnd: JournalCursor;
  readonly journalFileNumbers: number[];
  readonly logs: RecoveredLog<Derived>[];
  readonly nextSerial: number;
  /** Set if the journal was damaged. It must be the journal's next record. */
  readonly damageEvent: JournalEvent | undefined;
}

/**
 * What to do if the journal is damaged. A replica that has lost durable records must not vote, so in a cluster every
 * log keeps what is intact under a new replica id. A single node has nobody to get the rest from.
 */
export type DamagePolicy = 'estrange' | 'refuse' | 'accept';

export interface RecoveryParts<Derived extends DerivedState> {
  readonly disk: Disk;
  readonly random: Random;
  readonly logger: Logger;
  readonly limits: StorageLimits;
  readonly damagePolicy: DamagePolicy;
  readonly newDerived: () => Derived;
}

const REPLICA_ID_MODULUS = 2 ** 48;
const LOGS_NAMED_MAX = 50;

/** Rebuilds every log's state from the checkpoint and the journal. No segment is read. */
export async function recover<Derived extends DerivedState>(
  parts: RecoveryParts<Derived>,
): Promise<Recovered<Derived>> {
  const { disk, random, logger, limits, damagePolicy, newDerived } = parts;
  const journalFileNumbers = fileNumbersIn(await disk.openDirectory(JOURNAL_DIRECTORY));
  const segmentNames = await disk.openDirectory(SEGMENT_DIRECTORY);
  let checkpoint = await readCheckpoint(disk, newDerived);
  if (checkpoint === undefined) {
    if (journalFileNumbers.length + segmentNames.length > 0) {
      throw new DamageError(`the file "${CHECKPOINT_PATH}" is missing from a data directory that holds records`);
    }
    const layout = { fileBytes: limits.journalFileBytes, secret: random.bytes(4).readUInt32BE() };
    checkpoint = { header: { layout, replayFrom: { position: 0, previousCrc: 0 } }, entries: [] };
    await writeDurableMark(disk, 0);
    await writeCheckpoint(disk, checkpoint.header, []);
  }

  const { header } = checkpoint;
  const logs = new Map<number, RecoveredLog<Derived>>();
  for (const entry of checkpoint.entries) logs.set(entry.state.identity.logId, { ...entry, batches: [] });
  const end = await replayJournal(
    disk,
    header.layout,
    journalFileNumbers,
    header.replayFrom,
    (position, kind, logId, payload) => {
      if (kind === RecordKind.Event)
        replayEvent(logs, position, logId, JSON.parse(payload.toString()) as JournalEvent, newDerived);
      else replayBatch(logs.get(logId), position, payload, kind === RecordKind.Batch);
    },
  );

  let journalEnd = end.cursor;
  let damageEvent: JournalEvent | undefined;
  const knownPosition = checkpoint.entries.reduce(
    (highest, entry) => Math.max(highest, entry.journalPosition),
    await readDurableMark(disk),
  );
  const damage = end.damage ?? (knownPosition > journalEnd.position ? 'the journal has lost its end' : undefined);
  if (damage !== undefined) {
    const affected = describeLoss([...logs.values()]);
    if (damagePolicy === 'refuse')
      throw new DamageError(`${damage}. ${affected}. To start without those, set journal.accept.loss=true`);
    logger.error(
      `${damage}. ${affected}. ${damagePolicy === 'estrange' ? 'They will be copied from other nodes' : 'They are given up'}`,
    );
    // A fresh file, so that no frame from after the damage is ever taken for a successor.
    const lastNumber = Math.max(
      journalFileNumbers.at(-1) ?? 0,
      fileNumberOf(header.layout, Math.max(knownPosition, journalEnd.position)),
    );
    journalEnd = { ...journalEnd, position: (lastNumber + 1) * header.layout.fileBytes };
    damageEvent = { kind: 'damaged', replicaIdShift: damagePolicy === 'estrange' ? randomId(random) : 0 };
    replayEvent(logs, journalEnd.position, 0, damageEvent, newDerived);
  }

  const nextSerial = await removeUnlistedSegments(disk, segmentNames, [...logs.values()]);
  return { header, journalEnd, journalFileNumbers, logs: [...logs.values()], nextSerial, damageEvent };
}

function describeLoss(logs: RecoveredLog<DerivedState>[]): string {
  const describe = (log: RecoveredLog<DerivedState>): string => {
    const { identity, endOffset } = log.state;
    return `topic id ${identity.topicId} partition ${identity.partition} from offset ${cutAtGap(log)?.offset ?? endOffset}`;
  };
  const more = logs.length > LOGS_NAMED_MAX ? [`${logs.length - LOGS_NAMED_MAX} more partitions`] : [];
  const parts = [...logs.slice(0, LOGS_NAMED_MAX).map(describe), ...more, 'any partition created since'];
  return `Records may be missing in ${parts.join(', ')}`;
}

function replayEvent<Derived extends DerivedState>(
  logs: Map<number, RecoveredLog<Derived>>,
  position: number,
  logId: number,
  event: JournalEvent,
  newDerived: () => Derived,
): void {
  if (event.kind === 'damaged') {
    for (const log of logs.values()) if (position >= log.journalPosition) estrange(log, event.replicaIdShift);
    return;
  }
  const log = logs.get(logId);
  if (log !== undefined) log.batches = batchesLeftBy(event, log.batches);
  if (log !== undefined && position < log.journalPosition) return;
  if (event.kind === 'create') {
    logs.set(logId, { state: new LogState(event.identity, newDerived()), journalPosition: position, batches: [] });
  } else if (event.kind === 'delete') logs.delete(logId);
  else log?.state.apply(event);
}

function estrange(log: RecoveredLog<DerivedState>, replicaIdShift: number): void {
  const { state } = log;
  state.identity = {
    ...state.identity,
    replicaId: (state.identity.replicaId + replicaIdShift) % REPLICA_ID_MODULUS || 1,
  };
  // Records that retention had already given up are not missed.
  if ((cutAtGap(log)?.offset ?? Infinity) >= state.startOffset) return;
  const derivedBase64 = state.derived.encode(state.startOffset).toString('base64');
  state.apply({ kind: 'restart', start: { marker: state.markers[0]!, offset: state.startOffset, derivedBase64 } });
  log.batches = [];
}

/**
 * Where a log must be cut because a batch is missing, if anywhere. Short of damage, that is a direct batch that never
 * reached its segment, and nothing from there on was reported as durable. The batches after the gap are dropped from `log`.
 */
export function cutAtGap({ state, batches }: RecoveredLog<DerivedState>): Position | undefined {
  let offset = state.flushedOffset;
  let count = 0;
  const continues = (batch: Buffer): boolean =>
    batchBaseOffset(batch, 0) === offset && // The markers of records below the start offset may be gone.
    (offset < state.startOffset || batchLeaderEpoch(batch, 0) === epochOfRecord(state.markers, offset));
  while (count < batches.length && offset < state.endOffset && continues(batches[count]!)) {
    offset = batchEndOffset(batches[count++]!, 0);
  }
  batches.length = count;
  return offset < state.endOffset ? { epoch: epochOfRecord(state.markers, offset), offset } : undefined;
}

function replayBatch(
  log: RecoveredLog<DerivedState> | undefined,
  position: number,
  payload: Buffer,
  isWhole: boolean,
): void {
  if (log === undefined) return;
  // How far the log was committed is not stored, so everything counts as open to truncation.
  if (position >= log.journalPosition) log.state.applyBatch(payload, 0, 0);
  if (isWhole && batchBaseOffset(payload, 0) >= log.state.flushedOffset) log.batches.push(Buffer.from(payload));
}

function batchesLeftBy(event: JournalEvent, batches: Buffer[]): Buffer[] {
  switch (event.kind) {
    case 'flushed':
      return batches.filter((batch) => batchBaseOffset(batch, 0) >= event.segment.endOffset);
    case 'truncate': {
      const left = batches.filter((batch) => batchBaseOffset(batch, 0) < event.to.offset);
      if (left.length > 0) cutGap(left.at(-1)!, 0, 0, event.to.offset);
      return left;
    }
    case 'restart':
    case 'delete':
      return [];
    default:
      return batches;
  }
}

/** A crash can leave a file whose first write never counted, or whose removal was due. Returns the next serial. */
async function removeUnlistedSegments(
  disk: Disk,
  names: string[],
  logs: RecoveredLog<DerivedState>[],
): Promise<number> {
  const listed = new Set<number>();
  for (const { state } of logs)
    for (const { serial, packSerial } of state.segments) listed.add(serial).add(packSerial ?? serial);
  let nextSerial = 0;
  for (const serial of listed) nextSerial = Math.max(nextSerial, serial + 1);
  const unlisted = names.filter((name) => {
    const serial = serialInName(name);
    return serial !== undefined && !listed.has(serial);
  });
  for (const name of unlisted) await disk.remove(`${SEGMENT_DIRECTORY}/${name}`);
  // Their serials may be used again, and an old index must not come back under a new segment's name.
  await disk.syncDirectory(SEGMENT_DIRECTORY);
  return nextSerial;
}
