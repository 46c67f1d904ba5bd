/** Where a message's numbers are, from its first. A length of -1 is null or absent. */
export const Slot = {
  KeyAt: 0,
  KeyBytes: 1,
  ValueAt: 2,
  ValueBytes: 3,
  IdAt: 4,
  IdBytes: 5,
  /** In `headers`. */
  HeadersAt: 6,
  HeadersEnd: 7,
  /** -1 if the key decides. */
  Partition: 8,
} as const;
export const SLOTS = 9;

/** A header is the place and length of its name, and then those of its value. */
export const HEADER_SLOTS = 4;

/** A producer that numbers its requests, so that a repeated one is stored once. */
export interface Sequencing {
  readonly producerId: string;
  readonly epoch: number;
  readonly sequence: number;
}

/** The messages of one request, as places in one buffer, so that none costs an object or a string. */
export interface Publication {
  readonly bytes: Buffer;
  readonly count: number;
  readonly messages: readonly number[];
  readonly headers: readonly number[];
  /** By message, for those that have one of their own. */
  readonly timestampsMs: readonly (number | undefined)[];
  readonly sequencing: Sequencing | undefined;
  /** By message, for those whose value has been uploaded. Their own is empty. */
  readonly uploadIds: ReadonlyMap<number, string>;
}
