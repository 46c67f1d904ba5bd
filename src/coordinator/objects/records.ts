// What the catalog of objects stores. A key is a format version and JSON, and so is a value.
import type { CompactionProgress } from '../../storage/compaction/progress.js';
import type { RecordCodec } from '../state-machine.js';

const FORMAT_VERSION = 1;

/** The partition that objects belong to. All its entries lie in one partition of the catalog. */
export interface Owner {
  readonly tenant: string;
  readonly topicId: string;
  readonly partition: number;
}

/**
 * An object is intended before its first byte is sent, live once something may refer to it, and doomed when nothing
 * does. A doomed object never returns. Its entry goes after the object has.
 */
export type ObjectState = 'intended' | 'live' | 'doomed';

export interface CatalogEntry<Detail = unknown> {
  readonly key: string;
  readonly kind: 'segment' | 'payload';
  readonly state: ObjectState;
  readonly sizeBytes: number;
  /** Wall time. When an intended object is doomed, unless this is null; or from when a doomed one's grace runs. */
  readonly dueMs: number | null;
  /** A live object that is only waiting out a grace period. It counts as doomed, and so towards no quota. */
  readonly isLapsing?: boolean;
  /** It was doomed before it was live, so its upload may still be under way. */
  readonly isUnfinished?: boolean;
  /** Wall time. Set once such an object has been found absent. It then counts nowhere, and is looked for again. */
  readonly lookAgainMs?: number;
  /** Belongs to the kind. */
  readonly detail: Detail;
}

/** The latest leader of the partition that has written. */
export interface Fence {
  readonly epoch: number;
  /** Grows whenever a leader reads the list of segments. A change to that list must name the latest reading. */
  readonly reading: number;
  /** Of the remote segments. */
  readonly compaction?: CompactionProgress;
  /** Only on the shelf of `MARK_OWNER`. */
  readonly markKey?: string;
  /** Likewise: the latest token of each recent issuer, newest first, and when and by which process the newest was issued. */
  readonly markTokens?: { readonly tokens: readonly string[]; readonly issuedMs: number; readonly issuerId: number };
}

export type CatalogRecord =
  | { readonly type: 'object'; readonly owner: Owner; readonly key: string; readonly value: CatalogEntry | null }
  | { readonly type: 'fence'; readonly owner: Owner; readonly value: Fence | null };

type StoredKey = [type: CatalogRecord['type'], tenant: string, topicId: string, partition: number, key?: string];

export const catalogCodec: RecordCodec<CatalogRecord> = {
  encode(record) {
    const { tenant, topicId, partition } = record.owner;
    const name: StoredKey = [record.type, tenant, topicId, partition];
    if (record.type === 'object') name.push(record.key);
    return { key: pack(name), value: record.value && pack(record.value) };
  },
  decode(stored) {
    const [type, tenant, topicId, partition, key = ''] = unpack(stored.key) as StoredKey;
    const owner = { tenant, topicId, partition };
    const value = stored.value && unpack(stored.value);
    if (type === 'object') return { type, owner, key, value: value as CatalogEntry | null };
    if (type === 'fence') return { type, owner, value: value as Fence | null };
    throw new Error(`the catalog of objects has a record of the unknown type ${String(type)}`);
  },
};

function pack(value: unknown): Buffer {
  return Buffer.concat([Buffer.of(FORMAT_VERSION), Buffer.from(JSON.stringify(value))]);
}

function unpack(bytes: Buffer): unknown {
  if (bytes[0] !== FORMAT_VERSION) throw new Error(`the catalog of objects has a record in format ${bytes[0]}`);
  return JSON.parse(bytes.toString('utf8', 1));
}
