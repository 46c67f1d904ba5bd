import { batchBaseOffset, batchEndOffset } from '../../wire/batch.js';
import type { Disk } from '../platform/disk.js';
import type { Random } from '../platform/random.js';
import {
  CHECKPOINT_PATH,
  type CheckpointEntry,
  type CheckpointHeader,
  readCheckpoint,
  writeCheckpoint,
} from './checkpoint.js';
import { epochOfRecord, type Position } from './epochs.js';
import { DamageError } from './errors.js';
import {
  fileNumbersIn,
  JOURNAL_DIRECTORY,
  type JournalCursor,
  type JournalEvent,
  RecordKind,
} from './journal-format.js';
import { replayJournal } from './journal-replay.js';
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
}

/** Rebuilds every log's state from the checkpoint and the journal. No segment is read. */
export async function recover<Derived extends DerivedState>(
  disk: Disk,
  random: Random,
  journalFileBytes: number,
  newDerived: () => Derived,
): Promise<Recovered<Derived>> {
  const journalFileNumbers = fileNumbersIn(await disk.openDirectory(JOURNAL_DIRECTORY));
  const segmentNames = await disk.openDirectory(SEGMENT_DIRECTORY);
  let checkpoint = await readCheckpoint(disk, newDerived);
  if (checkpoint === undefined) {
    if (journalFileNumbers.length + segmentNames.length > 0) {
      throw new DamageError(`the file "${CHECKPOINT_PATH}" is missing from a data directory that holds records`);
    }
    const layout = { fileBytes: journalFileBytes, secret: random.bytes(4).readUInt32BE() };
    checkpoint = { header: { layout, replayFrom: { position: 0, previousCrc: 0 } }, entries: [] };
    await writeCheckpoint(disk, checkpoint.header, []);
  }

  const { header } = checkpoint;
  const logs = new Map<number, RecoveredLog<Derived>>();
  for (const entry of checkpoint.entries) logs.set(entry.state.identity.logId, { ...entry, batches: [] });
  const journalEnd = await replayJournal(
    disk,
    header.layout,
    journalFileNumbers,
    header.replayFrom,
    (position, kind, logId, payload) => {
      const log = logs.get(logId);
      if (kind !== RecordKind.Event) {
        if (log !== undefined) replayBatch(log, position, payload, kind === RecordKind.Batch);
        return;
      }
      const event = JSON.parse(payload.toString()) as JournalEvent;
      if (log !== undefined) log.batches = batchesLeftBy(event, log.batches);
      if (log !== undefined && position < log.journalPosition) return;
      if (event.kind === 'create') {
        logs.set(logId, { state: new LogState(event.identity, newDerived()), journalPosition: position, batches: [] });
      } else if (event.kind === 'delete') logs.delete(logId);
      else log?.state.apply(event);
    },
  );
  if ([...logs.values()].some((log) => log.journalPosition > journalEnd.position)) {
    throw new DamageError('the journal ends before records that the checkpoint knows were durable');
  }

  const nextSerial = await removeUnlistedSegments(disk, segmentNames, [...logs.values()]);
  return { header, journalEnd, journalFileNumbers, logs: [...logs.values()], nextSerial };
}

/**
 * Where a log must be cut because a direct batch never reached its segment, if anywhere. Nothing from there on was
 * reported as durable. The batches after the gap are dropped from `log`.
 */
export function cutAtGap({ state, batches }: RecoveredLog<DerivedState>): Position | undefined {
  let offset = state.flushedOffset;
  let count = 0;
  while (count < batches.length && batchBaseOffset(batches[count]!, 0) === offset) {
    offset = batchEndOffset(batches[count++]!, 0);
  }
  batches.length = count;
  return offset < state.endOffset ? { epoch: epochOfRecord(state.markers, offset), offset } : undefined;
}

function replayBatch(log: RecoveredLog<DerivedState>, position: number, payload: Buffer, isWhole: boolean): void {
  // How far the log was committed is not stored, so everything counts as open to truncation.
  if (position >= log.journalPosition) log.state.applyBatch(payload, 0, 0);
  if (isWhole && batchBaseOffset(payload, 0) >= log.state.flushedOffset) log.batches.push(Buffer.from(payload));
}

function batchesLeftBy(event: JournalEvent, batches: Buffer[]): Buffer[] {
  switch (event.kind) {
    case 'flushed':
      return batches.filter((batch) => batchBaseOffset(batch, 0) >= event.segment.endOffset);
    case 'truncate':
      return batches.filter((batch) => batchBaseOffset(batch, 0) < event.to.offset);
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
  const listed = new Set(logs.flatMap(({ state }) => state.segments.map(({ serial }) => serial)));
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
