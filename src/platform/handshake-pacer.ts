import type { Clock } from './clock.js';
import { HostQueue } from './host-queue.js';

/** A handshake takes a millisecond or two of the event loop, so at this pace most of its time is left for requests. */
export const HANDSHAKE_GAP_MS = 4;

/** Spaces out the starts of TLS handshakes. One that comes after a quiet moment starts at once. */
export class HandshakePacer {
  private readonly waiting = new HostQueue<() => void>();
  private isResting = false;

  constructor(private readonly clock: Clock) {}

  /** The result gives up the place in the queue, if `start` has not been called yet. */
  enqueue(host: string, start: () => void): () => void {
    this.waiting.add(host, start);
    if (!this.isResting) this.startNext();
    return () => this.waiting.delete(host, start);
  }

  private startNext(): void {
    const start = this.waiting.take();
    this.isResting = start !== undefined;
    if (start === undefined) return;
    this.clock.after(HANDSHAKE_GAP_MS, () => this.startNext());
    start();
  }
}
