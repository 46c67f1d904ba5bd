import { batchSizeBytes } from '../../wire/batch.js';
import { BadFrameError } from '../platform/network.js';
import { isFramedBatch, isIntactBatch } from '../storage/intact-batch.js';
import type { Storage } from '../storage/storage.js';
import { lend } from './borrowing.js';
import type { Channel, Endpoint } from './channel.js';
import {
  APPEND_HEADER_BYTES,
  type AppendHeader,
  EntryReader,
  type FollowerMessage,
  FrameKind,
  type LeaderMessage,
  sendAcknowledgements,
} from './messages.js';
import type { Inlet, Replica } from './replica.js';

export interface IntakeHost {
  readonly storage: Pick<Storage, 'hasRoom' | 'whenRoom'>;
  readonly replicas: ReadonlyMap<number, Replica>;
  /** Runs `act` once the replica exists, which it soon will if our view of the metadata is merely behind. */
  withReplica(logId: number, act: (replica: Replica) => void): void;
  scheduleRound(): void;
  closed(intake: Intake): void;
}

/** Takes in what one peer sends for the partitions that it leads, and acknowledges in one frame a round. */
export class Intake implements Inlet, Endpoint {
  private ready: Replica[] = [];
  /** Where in a declined frame to go on: at which append, and at which of its batches. */
  private resumeAt: { readonly append: number; readonly batch: number } | undefined;

  constructor(
    readonly channel: Channel,
    private readonly host: IntakeHost,
  ) {}

  get isOpen(): boolean {
    return !this.channel.isClosed;
  }

  wake(replica: Replica): void {
    if (replica.queuedAt === this || this.channel.isClosed) return;
    replica.queuedAt = this;
    this.ready.push(replica);
    this.host.scheduleRound();
  }

  runRound(): void {
    // A follower's answer to a sync must arrive before its acknowledgements.
    this.channel.flush();
    const { ready } = this;
    if (ready.length === 0) return;
    this.ready = [];
    for (const replica of ready) replica.queuedAt = undefined;
    sendAcknowledgements(
      this.channel.link,
      ready.map((replica) => replica.acknowledgement()),
    );
  }

  message(received: unknown): void {
    const message = received as LeaderMessage;
    const { logId, epoch } = message;
    if (message.kind === 'borrow') {
      void lend(this.host.replicas.get(logId)?.log, message).then((lent) => this.post(lent));
      return;
    }
    this.host.withReplica(logId, (replica) => {
      if (this.channel.isClosed) return;
      if (!replica.honours(epoch)) this.reject(replica, epoch);
      else if (message.kind === 'restart') replica.restart(message);
      else {
        const position = replica.sync(message, this) ?? null;
        const { identity, compaction } = replica.log.state;
        this.post({
          kind: 'synced',
          logId,
          epoch,
          replicaId: identity.replicaId,
          position,
          cleanOffset: compaction.cleanOffset,
        });
      }
    });
  }

  entries(kind: number, buffer: Buffer, start: number, end: number): boolean {
    if (kind !== FrameKind.Appends) throw new BadFrameError('a leader sent something other than appends');
    const reader = new EntryReader(buffer);
    let resumeAt = this.resumeAt;
    this.resumeAt = undefined;
    for (let at = start + (resumeAt?.append ?? 0); at < end; resumeAt = undefined) {
      const header = at + APPEND_HEADER_BYTES <= end ? reader.appendHeader(at) : undefined;
      const batchesAt = at + APPEND_HEADER_BYTES;
      if (header === undefined || batchesAt + header.batchBytes > end)
        throw new BadFrameError('an append is cut short');
      const next = batchesAt + header.batchBytes;
      const replica = this.host.replicas.get(header.logId);
      if (replica?.honours(header.epoch) === true && (resumeAt !== undefined || replica.beginAppend(header))) {
        const stoppedAt = this.addBatches(replica, header, buffer, resumeAt ? start + resumeAt.batch : batchesAt, next);
        if (stoppedAt < next) {
          this.resumeAt = { append: at - start, batch: stoppedAt - start };
          return false;
        }
        replica.finishAppend(header);
      } else if (replica !== undefined) this.reject(replica, header.epoch);
      at = next;
    }
    return true;
  }

  drained(): void {}

  closed(): void {
    this.host.closed(this);
  }

  /** Returns where it stopped for lack of room. */
  private addBatches({ log }: Replica, header: AppendHeader, buffer: Buffer, start: number, end: number): number {
    const { storage } = this.host;
    for (let at = start; at < end;) {
      if (!isFramedBatch(buffer, at, end, log.state.endOffset))
        throw new BadFrameError('a batch from the leader is cut short or out of place');
      const sizeBytes = batchSizeBytes(buffer, at);
      if (!storage.hasRoom(sizeBytes)) {
        storage.whenRoom(sizeBytes, () => this.channel.link.resume(), 'cluster');
        return at;
      }
      if (!isIntactBatch(buffer, at, end, log.state.endOffset, header.batchEpoch))
        throw new BadFrameError('a batch was damaged on its way from the leader');
      log.append(buffer, at);
      at += sizeBytes;
    }
    return end;
  }

  private reject({ log, promisedEpoch }: Replica, epoch: number): void {
    this.post({ kind: 'rejected', logId: log.state.identity.logId, epoch, promisedEpoch });
  }

  private post(message: FollowerMessage): void {
    this.channel.post(message);
    this.host.scheduleRound();
  }
}
