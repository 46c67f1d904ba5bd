// What the drivers of the three real clients have in common.

export const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;

/** Its index in `CODECS` is its number in a batch's attributes. */
export type Codec = (typeof CODECS)[number];

export interface Message {
  key: string;
  value: Buffer | null;
  headers: [name: string, value: string][];
  timestampMs: number;
}

export interface ConsumedMessage extends Message {
  partition: number;
  offset: number;
}

export interface Subscription {
  addresses: readonly string[];
  topic: string;
  groupId: string;
}

/** A running member of a consumer group. It leaves when the test ends, if not before. */
export interface GroupConsumer {
  readonly messages: ConsumedMessage[];
  /** The partitions that it owns now, in order. */
  readonly assignment: number[];
  /** Errors after which the client gave up. */
  readonly fatalErrors: string[];
  /** Commits and leaves the group. */
  stop(): Promise<void>;
}
