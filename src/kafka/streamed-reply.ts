import { Writer } from '../../wire/writer.js';
import { FRAME_PREFIX_BYTES, type Link } from '../platform/network.js';
import type { StreamedRecords } from '../service/payloads/bodies.js';

/** No more of an object is read while this much waits for the client. */
const BACKLOG_BYTES_MAX = 1024 * 1024;

export interface StreamingHost {
  readonly link: Link;
  /** Called when the backlog has shrunk, and when the link has closed. */
  onDrained: (() => void) | undefined;
  readonly isClosed: boolean;
  drop(reason: 'slow_transfer' | 'object_unreadable', detail: string): void;
}

/** Leaves a hole where the streamed records go. */
class HoleWriter extends Writer {
  holeAt = 0;

  constructor(private readonly streamed: StreamedRecords) {
    super();
  }

  override records(value: Buffer | readonly Buffer[] | null, compact: boolean): void {
    if (value !== this.streamed.placeholder) return super.records(value, compact);
    this.arrayLength(this.streamed.sizeBytes, compact);
    this.holeAt = this.position;
  }
}

/**
 * Sends one reply, which must be the only one that its connection owes. `encode` is called at once. A frame cannot be
 * taken back, so a failure part way closes the connection, and the client fetches the same offset again. Never rejects.
 */
export async function streamReply(
  host: StreamingHost,
  encode: (writer: Writer) => void,
  streamed: StreamedRecords,
): Promise<void> {
  const { link } = host;
  const { lease } = streamed;
  const writer = new HoleWriter(streamed);
  writer.int32(0);
  encode(writer);
  writer.patchInt32(0, writer.position + streamed.sizeBytes - FRAME_PREFIX_BYTES);
  const frame = writer.finish();
  lease.evict = () => host.drop('slow_transfer', 'a large reply was read too slowly while others waited');
  try {
    link.send(frame.subarray(0, writer.holeAt));
    for await (const chunk of streamed.chunks) {
      link.send(chunk);
      lease.moved(chunk.length);
      while (link.backlogBytes > BACKLOG_BYTES_MAX && !host.isClosed)
        await lease.awaitClient(new Promise((resolve) => (host.onDrained = resolve)));
      if (host.isClosed) return;
    }
    link.send(frame.subarray(writer.holeAt));
  } catch (error) {
    if (!host.isClosed) host.drop('object_unreadable', (error as Error).message);
  } finally {
    host.onDrained = undefined;
    streamed.end();
  }
}
