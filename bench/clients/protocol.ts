// What the benchmark and a client program say to each other, as lines of JSON on the program's input and output.
//
// A program's first line of input is a `Setup`, answered with `{}` once it has connected or, as a consumer, has been
// given its partitions. Each later line is an order and has one reply. At the end of input it closes its clients and
// exits. Any failure ends it with a message on stderr. Programs only count and time: the benchmark judges.

export type Role = 'producer' | 'consumer';

export interface Setup {
  role: Role;
  /** A client is kept for each. A consumer's group has its topic's name. */
  topics: {
    name: string;
    bootstrapServers: string;
    /** The consumer keeps its count of records here, as a big-endian 64-bit integer, for the producer to read. */
    progressFile: string;
  }[];
  /** By the library's own names. */
  settings: Record<string, string | number | boolean>;
  /** A topic's record number n has the key `keys[n % keys.length]`. */
  keys: readonly string[];
  /** Its value is n as a big-endian 64-bit integer, and then these bytes. */
  fillerBase64: string;
}

export interface ProduceOrder {
  topic: string;
  firstSequence: number;
  /** The run ends at whichever of these two limits comes first. */
  recordCountMax: number;
  durationMs: number;
  /** The run's record i is due at i / recordsPerSecond. Zero means as fast as the client accepts them. */
  recordsPerSecond: number;
  /** Without a fixed rate, the producer waits while more records than this are sent but not yet read. */
  unreadRecordsMax: number;
}

/** Given once every record that was sent has been acknowledged. */
export interface Produced {
  recordCount: number;
  /** From the start to the last acknowledgement. */
  seconds: number;
  /** From each record's due time to its acknowledgement. Empty without a fixed rate. */
  latenciesUs: number[];
}

export interface ReportOrder {
  topic: string;
}

/** Everything that has been read from a topic so far. */
export interface Consumed {
  recordCount: number;
  /** For each key, one CRC-32 over all its values in the order of their arrival. */
  checksums: Record<string, number>;
}
