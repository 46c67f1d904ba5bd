// Copies of failed records in ordinary topics: those of dead letters, and the targets of shadow redrives.
import { createHash } from 'node:crypto';
import { ErrorCode } from '../../../wire/errors.js';
import { MESSAGE_ID_HEADER } from '../../../wire/message-id.js';
import { type DecodedRecord, encodeBatch, type RecordInput } from '../../../wire/records.js';
import type { Reference } from '../../../wire/references.js';
import { DAY_MS, KiB } from '../../config/quantities.js';
import { resolveTopicConfig } from '../../config/topic-config.js';
import { settingsInForce } from '../../control/dynamic-configs.js';
import { Refusal } from '../../control/refusal.js';
import type { TopicCatalog } from '../../control/topics.js';
import type { TopicInfo } from '../../control/view.js';
import { STEP_RECORDS } from '../../coordinator/retries/context.js';
import type { Lane } from '../../coordinator/retries/lane.js';
import type { Entry } from '../../coordinator/retries/queue.js';
import type { Attempt } from '../../coordinator/retries/records.js';
import { sleep } from '../../platform/clock.js';
import { DEAD_LETTER_PREFIX, DEFAULT_TIMEOUT_MS, TOPIC_NAME_LENGTH_MAX } from '../topic-requests.js';
import type { RetryDesk } from './desk.js';
import { idOf, isoTime } from './shapes.js';

const RETENTION_MS = 30 * DAY_MS;
/** Of the bodies that are read at a time. */
const CHUNK_BYTES = 256 * KiB;
const APPEND_ATTEMPTS_MAX = 25;
/** It is above the topic's limit, or its object is lost. */
const PAYLOAD_UNFIT: readonly ErrorCode[] = [ErrorCode.MessageTooLarge, ErrorCode.InvalidRecord];
const NO_LEADER_YET: readonly ErrorCode[] = [
  ErrorCode.LeaderNotAvailable,
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.UnknownTopicId,
];

/** Resolves once the batch is committed, wherever the partition is led. Never rejects. */
export type AppendBatch = (
  topic: TopicInfo,
  partitionIndex: number,
  batch: Buffer,
  /** For a batch of one record, whose value is to be a copy of this payload. */
  reference?: Reference,
) => Promise<ErrorCode>;

type Copy = RecordInput & { readonly reference?: Reference | undefined };

export interface CopyParts {
  readonly desk: RetryDesk;
  readonly catalog: TopicCatalog;
  readonly append: AppendBatch;
}

export function deadLetterTopicOf(topic: string): string {
  const name = DEAD_LETTER_PREFIX + topic;
  if (name.length <= TOPIC_NAME_LENGTH_MAX) return name;
  const digest = createHash('sha256').update(topic).digest('hex').slice(0, 16);
  return `${name.slice(0, TOPIC_NAME_LENGTH_MAX - digest.length - 1)}-${digest}`;
}

/** Splits entries into runs that are cheap to hold in memory. */
export function* chunksOf(entries: Iterable<Entry>): Generator<Entry[]> {
  let chunk: Entry[] = [];
  let sizeBytes = 0;
  for (const entry of entries) {
    if (chunk.length === STEP_RECORDS || (chunk.length > 0 && sizeBytes + entry.sizeBytes > CHUNK_BYTES)) {
      yield chunk;
      chunk = [];
      sizeBytes = 0;
    }
    chunk.push(entry);
    sizeBytes += entry.sizeBytes;
  }
  if (chunk.length > 0) yield chunk;
}

export class DeadLetterTopics {
  private readonly publishing = new WeakMap<Lane, Promise<ErrorCode>>();

  constructor(private readonly parts: CopyParts) {}

  /** Writes the lane's new dead letters to their topic, at least once. */
  publish(lane: Lane): Promise<ErrorCode> {
    const known = this.publishing.get(lane) ?? this.publishAll(lane).finally(() => this.publishing.delete(lane));
    this.publishing.set(lane, known);
    return known;
  }

  /**
   * Appends copies in the order given, each with its id and with headers that say where it came from. If
   * `mayOmitValues`, one that is too large for the topic goes without its value.
   */
  async copy(lane: Lane, entries: readonly Entry[], target: TopicInfo, mayOmitValues: boolean): Promise<ErrorCode> {
    const { desk } = this.parts;
    const { view, settings, clock } = desk.parts;
    const { key, partitionIndex } = lane;
    const source = view.topicById(key.tenant, lane.topicId);
    if (source === undefined) return ErrorCode.UnknownTopicOrPartition;
    const { maxMessageBytes } = resolveTopicConfig(target.record.config, settingsInForce(view, settings));
    const send = async (records: readonly Copy[]): Promise<ErrorCode> => {
      const batch = encodeBatch(records);
      // A payload goes alone, since copying it takes a while.
      const reference = records.find((record) => record.reference !== undefined)?.reference;
      if (batch.length <= maxMessageBytes && (reference === undefined || records.length === 1)) {
        const errorCode = await this.appendPatiently(
          target,
          partitionIndex % target.partitions.length,
          batch,
          reference,
        );
        if (reference === undefined || !mayOmitValues || !PAYLOAD_UNFIT.includes(errorCode)) return errorCode;
      }
      const half = records.length >> 1;
      if (half > 0) return (await send(records.slice(0, half))) || send(records.slice(half));
      const { headers = [], ...record } = records[0]!;
      if (!mayOmitValues || headers.some((header) => header.key === OMITTED.key)) return ErrorCode.MessageTooLarge;
      const own = headers.filter((header) => header.key.startsWith('quorate-') || header.key === MESSAGE_ID_HEADER);
      return send([
        {
          ...record,
          key: (record.key?.length ?? 0) > KiB ? null : record.key,
          value: null,
          reference: undefined,
          headers: [...own, OMITTED],
        },
      ]);
    };
    for (const chunk of chunksOf(entries)) {
      const statuses = chunk.map(({ status }) => status);
      // Whatever is copied must be committed, and must have reached the log to be read from it.
      const errorCode = await desk.committed(key);
      const bodies = errorCode || (await desk.readBodies(key, lane, chunk));
      if (typeof bodies === 'number') return bodies;
      const histories = await desk.readHistories(
        key,
        chunk.map(({ historyAt }) => historyAt),
      );
      if (typeof histories === 'number') return histories;
      const records = chunk.flatMap((entry, at) => {
        const body = bodies.get(entry);
        const status = statuses[at];
        if (body === undefined || status === undefined) return [];
        const origin = { topic: source.name, partition: partitionIndex, group: key.groupId };
        const facts = {
          'first-seen': isoTime(entry.firstSeenAtMs),
          attempts: status.attempts,
          'error-class': status.errorClass,
        };
        return copyOf(body, origin, facts, histories[at]!, clock.wallMs());
      });
      const outcome = records.length === 0 ? ErrorCode.None : await send(records);
      if (outcome !== ErrorCode.None) return outcome;
    }
    return ErrorCode.None;
  }

  /** A topic that has just been created has no leader yet. */
  private async appendPatiently(...request: Parameters<AppendBatch>): Promise<ErrorCode> {
    const { desk, append } = this.parts;
    for (let attempt = 1; ; attempt++) {
      const errorCode = await append(...request);
      if (!NO_LEADER_YET.includes(errorCode) || attempt === APPEND_ATTEMPTS_MAX) return errorCode;
      await sleep(desk.parts.clock, 10 * attempt);
    }
  }

  private async publishAll(lane: Lane): Promise<ErrorCode> {
    const { desk } = this.parts;
    while (lane.unpublished.size > 0) {
      const target = await this.topicFor(lane);
      if (typeof target === 'number') return target;
      const [chunk = []] = chunksOf(lane.unpublished);
      const copied = new Map(chunk.map((entry) => [entry, entry.status!]));
      const errorCode =
        (target !== null && (await this.copy(lane, chunk, target, true))) ||
        (await desk.write<ErrorCode>(lane.key, ({ store }) => {
          if (store.lane(lane.key, lane) !== lane) return { records: [], reply: ErrorCode.NotCoordinator };
          const unchanged = [...copied].filter(([entry, status]) => entry.status === status);
          const records = unchanged.map(([entry, status]) =>
            lane.statusRecord(entry, { ...status, isPublished: true }),
          );
          return { records, reply: ErrorCode.None };
        }));
      if (errorCode !== ErrorCode.None) return errorCode;
    }
    return ErrorCode.None;
  }

  /**
   * Creates it on first need, with as many replicas as its source. Null if the source is such a topic itself: a consumer
   * whose pattern matches them all would otherwise make topics without end.
   */
  private async topicFor({ key: { tenant }, topicId }: Lane): Promise<TopicInfo | null | ErrorCode> {
    const { desk, catalog } = this.parts;
    const { view } = desk.parts;
    const source = view.topicById(tenant, topicId);
    if (source === undefined) return ErrorCode.UnknownTopicOrPartition;
    if (source.name.startsWith(DEAD_LETTER_PREFIX)) return null;
    const name = deadLetterTopicOf(source.name);
    const known = view.topic(tenant, name);
    if (known !== undefined) return known;
    const config = { 'cleanup.policy': 'delete', 'retention.ms': String(RETENTION_MS) };
    const spec = { tenant, name, config, partitionCount: 1, replicaCount: source.record.placement[0]!.length };
    const [outcome] = await catalog.create([spec], DEFAULT_TIMEOUT_MS);
    return view.topic(tenant, name) ?? (outcome instanceof Refusal ? outcome.errorCode : ErrorCode.LeaderNotAvailable);
  }
}

const OMITTED = { key: 'quorate-omitted', value: Buffer.from('too large') };

/** It has the time of its copying, or retention might take it at once. */
function copyOf(
  body: DecodedRecord,
  origin: { topic: string; partition: number; group: string },
  facts: Readonly<Record<string, string | number>>,
  history: readonly Attempt[],
  timestampMs: number,
): Copy {
  const added = {
    ...origin,
    offset: body.offset,
    timestamp: body.timestampMs,
    ...facts,
    history: JSON.stringify(history.map(({ atMs, ...attempt }) => ({ at: isoTime(atMs), ...attempt }))),
  };
  const headers = [
    { key: MESSAGE_ID_HEADER, value: Buffer.from(idOf(origin.topic, origin.partition, body)) },
    ...Object.entries(added).map(([name, value]) => ({ key: `quorate-${name}`, value: Buffer.from(String(value)) })),
  ];
  const kept = body.headers.filter(({ key }) => !headers.some((header) => header.key === key));
  return { key: body.key, value: body.value, reference: body.reference, headers: [...kept, ...headers], timestampMs };
}
