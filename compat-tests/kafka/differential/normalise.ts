// Takes out of a reply what must differ between any two brokers. An id becomes an alias that is kept for the whole
// story, so a reply that names the wrong topic, member or producer still shows.
import { createHash } from 'node:crypto';
import * as batches from '../../../wire/batch.js';
import { ZERO_UUID } from '../../../wire/codec.js';
import { errorName } from '../../../wire/errors.js';
import { readRecords } from '../../../wire/record-reader.js';
import { splitBatches } from '../../../wire/records.js';
import { first } from '../../support/values.js';
import type { Session } from './session.js';

/** A list of structs becomes a map by what identifies each, because Kafka gives many in the order of a hash table. */
export type Normal = string | { [key: string]: Normal };

const ID_KINDS: Record<string, string> = {
  topicId: 'topic',
  clusterId: 'cluster',
  memberId: 'member',
  leader: 'member',
  producerId: 'producer',
  sessionId: 'session',
};
const NO_IDS: unknown[] = [ZERO_UUID, '', -1, null];
const CLOCK_FIELD = /(time|timestamp)(Ms)?$/i;
const SPACE_FIELD = /^(total|usable)Bytes$/;
/** Of these, only whether there is any text is compared. */
const TEXT_FIELD = /^(batchIndexErrorMessage|documentation|logDir)$/;
const ERROR_FIELD = /errorCode$/i;

/** The first of these that a struct has identifies it in its list. Otherwise its position does. */
const IDENTITIES = [
  'resourceName',
  'name',
  'topic',
  'topicName',
  'groupId',
  'key',
  'transactionalId',
  'memberId',
  'groupInstanceId',
  'topicId',
  'apiKey',
  'partitionIndex',
  'partition',
  'partitionId',
  'index',
  'producerId',
  'user',
  'mechanism',
];
/** Lists in which order is meaning. */
const ORDERED = new Set(['synonyms', 'abortedTransactions', 'records', 'replicaNodes']);
const ANOTHER_RUNS = /^run\d+-/;

export class Normaliser {
  readonly #aliases = new Map<string, string>();
  readonly #counts = new Map<string, number>();

  constructor(private readonly session: Session) {}

  /** An id that the story made up, rather than learned, is the same for both brokers and stands for itself. */
  noteRequest(value: unknown, field = ''): void {
    if (Buffer.isBuffer(value)) return;
    if (typeof value === 'object' && value !== null) {
      for (const [key, inner] of Object.entries(value)) this.noteRequest(inner, key);
    } else if (field in ID_KINDS && typeof value === 'string' && !this.#aliases.has(`${ID_KINDS[field]}/${value}`)) {
      this.#aliases.set(`${ID_KINDS[field]}/${value}`, value);
    }
  }

  normalise(value: unknown, field = ''): Normal {
    if (Buffer.isBuffer(value))
      return field === 'records' ? this.normalise(splitBatches(value).map(describeBatch), field) : digest(value);
    if (Array.isArray(value)) return this.#list(value, field);
    if (typeof value === 'object' && value !== null) return this.#struct({ ...value });
    return this.#scalar(value, field);
  }

  #struct(struct: Record<string, unknown>): Normal {
    const { topicId, name = struct.topicName, errorCode, errorMessage } = struct;
    // Counted by name, so that a topic which only one broker lists does not shift the aliases of the rest.
    if (typeof name === 'string' && typeof topicId === 'string' && topicId !== ZERO_UUID)
      this.#alias('topic', topicId, this.#scalar(name, 'name'));
    if (errorCode && errorMessage) struct.errorMessage = 'given';
    return Object.fromEntries(Object.entries(struct).map(([key, inner]) => [key, this.normalise(inner, key)]));
  }

  #scalar(value: unknown, field: string): string {
    const { addresses, prefix, startedMs } = this.session;
    const kind = ID_KINDS[field];
    if (kind !== undefined && !NO_IDS.includes(value) && !(kind === 'session' && value === 0))
      return this.#alias(kind, String(value));
    if (TEXT_FIELD.test(field) && value) return 'given';
    if (typeof value === 'number') {
      if (ERROR_FIELD.test(field)) return errorName(value);
      if (SPACE_FIELD.test(field) && value > 0) return 'some';
      if (field === 'port' && value > 0)
        return `that of node ${addresses.findIndex((known) => known.endsWith(`:${value}`))}`;
      // Kafka names a broker at random.
      if (field === 'controllerId' && value in addresses) return 'a node';
      if (CLOCK_FIELD.test(field) && value >= startedMs && value <= Date.now()) return 'during the story';
    }
    return value === '' ? 'empty' : String(value).replaceAll(prefix, '');
  }

  #alias(kind: string, id: string, stem = kind): string {
    if (!this.#aliases.has(`${kind}/${id}`)) {
      this.#counts.set(stem, (this.#counts.get(stem) ?? 0) + 1);
      this.#aliases.set(`${kind}/${id}`, `${stem}#${this.#counts.get(stem)}`);
    }
    return this.#aliases.get(`${kind}/${id}`)!;
  }

  #list(items: readonly unknown[], field: string): Normal {
    if (items.every((item) => typeof item !== 'object') && items.length > 0) {
      const texts = items.map((item) => this.#scalar(item, field));
      return (ORDERED.has(field) ? texts : texts.sort()).join(',');
    }
    const entries: Record<string, Normal> = {};
    // Sorted first, so that ids that are new in this list get their aliases in the same order on both sides.
    const structs = (items as Record<string, unknown>[]).map((item, at) => ({ item, at, by: identityOf(item) }));
    const sortKey = ({ item, by = '' }: (typeof structs)[number]) => (by in ID_KINDS ? '' : String(item[by]));
    if (!ORDERED.has(field)) structs.sort((a, b) => sortKey(a).localeCompare(sortKey(b)));
    for (const { item, at, by } of structs) {
      let key = by === undefined || ORDERED.has(field) ? String(at) : this.#scalar(item[by], by).slice(0, 60);
      if (ANOTHER_RUNS.test(key)) continue;
      while (`[${key}]` in entries) key += ' again';
      entries[`[${key}]`] = this.normalise(item);
    }
    return entries;
  }
}

function identityOf(item: Record<string, unknown>): string | undefined {
  const present = IDENTITIES.filter((field) => field in item);
  return present.find((field) => !NO_IDS.includes(item[field])) ?? present[0];
}

function digest(bytes: Buffer): string {
  return bytes.length <= 32 ? `0x${bytes.toString('hex')}` : createHash('sha1').update(bytes).digest('hex');
}

function describeBatch(batch: Buffer) {
  const body = batch.subarray(batches.BATCH_HEADER_BYTES);
  return {
    baseOffset: batches.batchBaseOffset(batch, 0),
    endOffset: batches.batchEndOffset(batch, 0),
    leaderEpoch: batches.batchLeaderEpoch(batch, 0),
    crcMatches: batches.batchCrcMatches(batch, 0),
    flags: batches.batchFlags(batch, 0),
    baseTimestamp: batches.batchBaseTimestamp(batch, 0),
    maxTimestamp: batches.batchMaxTimestamp(batch, 0),
    producerId: batches.batchProducerId(batch, 0),
    producerEpoch: batches.batchProducerEpoch(batch, 0),
    baseSequence: batches.batchBaseSequence(batch, 0),
    recordCount: batches.batchRecordCount(batch, 0),
    ...(batches.batchIsControl(batch, 0) ? describeMarker(batch, body) : { body }),
  };
}

/** Kafka's fields are a version and the coordinator's epoch. */
function describeMarker(batch: Buffer, body: Buffer) {
  const { key, value } = first(readRecords(batch, body));
  return { markerKey: key, markerValue: value?.subarray(0, 6), markerValueLength: value?.length };
}
