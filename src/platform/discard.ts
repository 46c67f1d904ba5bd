import { MessageChannel } from 'node:worker_threads';

/** Less is not worth the call. Smaller buffers may also share Node's own pool. */
const DISCARD_BYTES_MIN = 16 * 1024;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees a buffer now, if it has its memory to itself. It is empty afterwards. Node's HTTP parser makes one for every
 * read, and left to the collector they would cause a full collection for every few megabytes. Memory that is
 * transferred to a closed port has no owner left.
 */
export function discard({ buffer, length }: Buffer): void {
  if (length >= DISCARD_BYTES_MIN && length === buffer.byteLength) nowhere.postMessage(null, [buffer as ArrayBuffer]);
}
