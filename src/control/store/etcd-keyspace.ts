import type { IEvent, IKeyValue, IRequestOp, ITxnRequest } from 'etcd3';
import type { EtcdConnection } from './etcd-connection.js';
import type { StoreChange, StoreEntry, StoreOperation, StoreTransaction } from './store.js';

/**
 * Every transaction also writes this key, so one small read tells how far a watch must have come. etcd's own
 * revision cannot tell, because other users' keys move it too, and before 3.4.25 a progress notification can
 * overtake events.
 */
export const HEAD_KEY = '_head';

const PAGE_KEYS = 2000;
const PAGE_TIMEOUT_MS = 5000;

/** A point in the history of an etcd cluster. */
export interface Position {
  readonly clusterId: string;
  /** The revision of etcd as a whole. */
  readonly revision: number;
  /** The revision of our last transaction, or 0. */
  readonly headRevision: number;
}

/** Whether `later` can have come after `earlier`. It cannot if etcd was restored from a backup or replaced. */
export function continues(earlier: Position, later: Position): boolean {
  return (
    later.clusterId === earlier.clusterId &&
    later.revision >= earlier.revision &&
    later.headRevision >= earlier.headRevision
  );
}

/** Translates between the store's terms and the etcd keys under one prefix. */
export class EtcdKeyspace {
  constructor(private readonly prefix: string) {}

  /** The read is linearizable, so only a member that is part of a quorum can answer it. */
  async readPosition(connection: EtcdConnection, timeoutMs: number): Promise<Position> {
    const { header, kvs } = await connection.range({ key: this.encodeKey(HEAD_KEY) }, timeoutMs);
    const headRevision = Number(kvs[0]?.mod_revision ?? 0);
    return { clusterId: header.cluster_id, revision: Number(header.revision), headRevision };
  }

  async readEntries(connection: EtcdConnection, revision: number): Promise<StoreEntry[]> {
    const entries: StoreEntry[] = [];
    const request = { ...this.range(''), revision, limit: PAGE_KEYS };
    for (;;) {
      const { kvs, more } = await connection.range(request, PAGE_TIMEOUT_MS);
      entries.push(...kvs.map((kv) => this.decodeEntry(kv)).filter(({ key }) => key !== HEAD_KEY));
      const last = kvs.at(-1);
      if (!more || last === undefined) return entries;
      request.key = Buffer.concat([last.key, Buffer.of(0)]);
    }
  }

  range(keyPrefix: string): { key: Buffer; range_end: Buffer } {
    const key = this.encodeKey(keyPrefix);
    const end = Buffer.from(key);
    // UTF-8 has no byte 0xff, so this cannot overflow.
    end.writeUInt8(end.readUInt8(end.length - 1) + 1, end.length - 1);
    return { key, range_end: end };
  }

  encodeTransaction({ expect, apply }: StoreTransaction): ITxnRequest {
    return {
      compare: expect.map(({ key, revision }) => ({
        key: this.encodeKey(key),
        target: 'Mod',
        result: 'Equal',
        mod_revision: revision,
      })),
      success: [...apply, { put: HEAD_KEY, value: '' }].map((operation) => this.encodeOperation(operation)),
    };
  }

  decodeEvent({ type, kv }: IEvent): StoreChange {
    const entry = this.decodeEntry(kv);
    return type === 'Put' ? entry : { ...entry, value: undefined };
  }

  private encodeOperation(operation: StoreOperation): IRequestOp {
    if ('delete' in operation) return { request_delete_range: { key: this.encodeKey(operation.delete) } };
    if ('deletePrefix' in operation) return { request_delete_range: this.range(operation.deletePrefix) };
    return { request_put: { key: this.encodeKey(operation.put), value: Buffer.from(operation.value) } };
  }

  private encodeKey(key: string): Buffer {
    return Buffer.from(this.prefix + key);
  }

  private decodeEntry({ key, value, mod_revision }: IKeyValue): StoreEntry {
    return { key: key.toString().slice(this.prefix.length), value: value.toString(), revision: Number(mod_revision) };
  }
}
