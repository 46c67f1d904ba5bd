import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import type { FetchRequest } from '../../wire/generated/fetch.js';
import { Read, ReadSet } from '../service/read-set.js';
import { TOPIC_NAME_LENGTH_MAX } from '../service/topic-requests.js';

/** A session that grows past this is dropped, and a larger fetch gets none. */
const SESSION_PARTITIONS_MAX = 100_000;
const NO_SESSION = 0;
const OPENING_EPOCH = 0;
const CLOSING_EPOCH = -1;
const EPOCH_MAX = 2 ** 31 - 1;

/** A read, and what the client was last told about its partition. */
class SessionRead extends Read {
  sentHighWatermark = NaN;
  sentLastStableOffset = NaN;
  sentLogStartOffset = NaN;
}

/**
 * The partitions that a consumer has named. With an id they outlive the request, and later fetches carry only what has
 * changed, in both directions (KIP-227).
 */
export class FetchSession {
  readonly reads = new ReadSet();
  nextEpoch = OPENING_EPOCH + 1;
  size = 0;
  private rightsRevision: number | undefined;
  private readonly topics = new Map<string, Map<number, SessionRead>>();

  constructor(readonly id: number) {}

  update({ topics, forgottenTopicsData }: FetchRequest): void {
    for (const { topic, topicId, partitions } of topics) {
      const reads = this.topics.get(keyOf(topic, topicId)) ?? new Map<number, SessionRead>();
      if (partitions.length > 0) this.topics.set(keyOf(topic, topicId), reads);
      for (const { partition, currentLeaderEpoch, fetchOffset, partitionMaxBytes } of partitions) {
        let read = reads.get(partition);
        if (read === undefined) {
          reads.set(partition, (read = new SessionRead(topic, topicId, partition, this.reads)));
          this.size++;
        }
        read.clientEpoch = currentLeaderEpoch;
        read.offset = fetchOffset;
        read.maxBytes = partitionMaxBytes;
        this.reads.activate(read);
      }
    }
    for (const { topic, topicId, partitions } of forgottenTopicsData) {
      for (const index of partitions) this.forget(keyOf(topic, topicId), index);
    }
  }

  /** A fetch passes over quiet partitions, so it would not notice that the consumer may no longer read one. */
  followRights(revision: number): void {
    if (revision === this.rightsRevision) return;
    this.rightsRevision = revision;
    if (this.id === NO_SESSION) return;
    for (const reads of this.topics.values()) for (const read of reads.values()) this.reads.activate(read);
  }

  /** Of the reads that a fetch looked at, those that the client must be told of. At first that is all of them. */
  takeNews(reads: readonly Read[]): Read[] {
    return (reads as readonly SessionRead[]).filter((read) => {
      const hasMoved =
        read.highWatermark !== read.sentHighWatermark ||
        read.lastStableOffset !== read.sentLastStableOffset ||
        read.logStartOffset !== read.sentLogStartOffset;
      read.sentHighWatermark = read.highWatermark;
      read.sentLastStableOffset = read.lastStableOffset;
      read.sentLogStartOffset = read.logStartOffset;
      return hasMoved || read.records.length > 0 || !read.isServed;
    });
  }

  /** Call once the reply has been encoded. */
  answered(): void {
    if (this.id === NO_SESSION) this.close();
    else this.reads.rest();
  }

  close(): void {
    for (const reads of this.topics.values()) for (const read of reads.values()) this.reads.remove(read);
  }

  private forget(topicKey: string, index: number): void {
    const reads = this.topics.get(topicKey);
    const read = reads?.get(index);
    if (reads === undefined || read === undefined) return;
    this.reads.remove(read);
    this.size--;
    reads.delete(index);
    if (reads.size === 0) this.topics.delete(topicKey);
  }
}

/** A connection has at most one session, which ends with it. No client can use up or guess another's. */
export class FetchSessionSlot {
  private session: FetchSession | undefined;
  private lastId = NO_SESSION;

  /** The session to serve the request from, or why the client must start a new one. */
  sessionFor(request: FetchRequest): FetchSession | ErrorCode {
    const { sessionId, sessionEpoch, topics } = request;
    if (sessionEpoch === OPENING_EPOCH || sessionEpoch === CLOSING_EPOCH) {
      const size = topics.reduce((sum, { partitions }) => sum + partitions.length, 0);
      const isKept = sessionEpoch === OPENING_EPOCH && size > 0 && isWithinLimits(request, size);
      if (isKept || sessionId === this.session?.id) this.close();
      const session = new FetchSession(isKept ? (this.lastId = (this.lastId % EPOCH_MAX) + 1) : NO_SESSION);
      session.update({ ...request, forgottenTopicsData: [] });
      if (isKept) this.session = session;
      return session;
    }
    const { session } = this;
    if (session?.id !== sessionId) return ErrorCode.FetchSessionIdNotFound;
    if (session.nextEpoch !== sessionEpoch) return ErrorCode.InvalidFetchSessionEpoch;
    session.nextEpoch = (sessionEpoch % EPOCH_MAX) + 1;
    session.update(request);
    if (isWithinLimits(request, session.size)) return session;
    this.close();
    return ErrorCode.FetchSessionIdNotFound;
  }

  close(): void {
    this.session?.close();
    this.session = undefined;
  }
}

function isWithinLimits({ topics }: FetchRequest, size: number): boolean {
  return size <= SESSION_PARTITIONS_MAX && topics.every(({ topic }) => topic.length <= TOPIC_NAME_LENGTH_MAX);
}

/** No topic has a slash in its name. */
function keyOf(topicName: string, topicId: string): string {
  return topicId === ZERO_UUID ? topicName : `/${topicId}`;
}
