import type { Loan } from '../../wire/loans.js';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Every frame starts with the size of the rest, as a big-endian 32-bit integer. */
export const FRAME_PREFIX_BYTES = 4;

/** An ordered, reliable connection that carries frames. */
export interface Link {
  readonly remoteHost: string;
  /** A frame that claims more is a bad frame. */
  frameBytesMax: number;
  /** Takes the place of `BULK_FRAME_BYTES_MIN` on this link. */
  bulkBytesMin?: number;
  /** Bytes that were sent but that the kernel has not taken yet. */
  readonly backlogBytes: number;
  /** Bytes that have arrived, and how many of them belong to frames that the handler has accepted. */
  readonly receivedBytes: number;
  readonly acceptedBytes: number;
  /**
   * Sends whole frames. `owner` goes back to the buffer pool once they have been written. The memory of the loans may
   * be reused at once: what the kernel does not take now is copied.
   */
  send(frames: Buffer, owner?: Buffer, loans?: readonly Loan[]): void;
  /** Offers the frame that the handler declined again, and reads on. */
  resume(): void;
  /**
   * While a frame is declined: what has arrived, from that frame's prefix on. It also reads on until that is `bytesMax`.
   * The memory is good until the caller returns.
   */
  lookAhead?(bytesMax: number): Buffer | undefined;
  close(reason: string): void;
}

/** A frame above this size is offered to `LinkHandler.bulk` first. */
export const BULK_FRAME_BYTES_MIN = 8 * 1024 * 1024;
/** How much of it that call is shown. */
export const BULK_START_BYTES = 4;

/** Takes one frame as it arrives. Declining anything stops reading until the link's `resume`. */
export interface BulkFrame {
  /** Returns how many of these bytes it has taken. Their memory is reused after the call. */
  take(bytes: Buffer): number;
  /** All of the frame has been taken. Returns whether the next may follow. */
  finish(): boolean;
}

export interface LinkHandler {
  /**
   * One frame without its prefix. The memory is reused after the call. Returning false declines the frame and stops
   * reading until `resume`. It may throw `BadFrameError`.
   */
  frame(buffer: Buffer, start: number, end: number): boolean;
  /** May take over a large frame, even one above `frameBytesMax`, which is then never held whole. */
  bulk?(start: Buffer, sizeBytes: number): BulkFrame | undefined;
  /** Over TLS, comes to the accepting side before any frame. `subject` is that of a certificate which was verified. */
  secured?(subject: string | undefined): void;
  /** The other side broke the protocol. The handler closes the link. */
  badFrame(reason: string): void;
  /**
   * The other side has closed while a frame is declined. After true, the link stays open until every frame has been
   * accepted, or the handler closes it.
   */
  lingers?(): boolean;
  /** The backlog has shrunk. */
  drained(): void;
  /** Called once, and never from inside `close`. */
  closed(reason: string): void;
}

/** The other side broke the protocol. */
export class BadFrameError extends Error {}

export interface Listener {
  readonly address: Address;
  /** Also closes every link that it accepted. */
  close(): Promise<void>;
}

export interface Network {
  listen(address: Address, accept: (link: Link) => LinkHandler): Promise<Listener>;
  /** Frames may be sent at once. A failure to connect is reported through `closed`. */
  connect(address: Address, handler: LinkHandler): Link;
}
