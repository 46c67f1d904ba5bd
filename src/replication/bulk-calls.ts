// Calls that carry records. They have connections of their own, made on first need, so that they never delay
// replication or heartbeats.
import { copiedBytes, type Loan, LOAN_BYTES_MIN } from '../../wire/loans.js';
import { bufferPool } from '../platform/buffer-pool.js';
import type { Clock } from '../platform/clock.js';
import { giveBack, leaseCopy } from '../platform/leases.js';
import type { Logger } from '../telemetry/logger.js';
import type { Channel, Endpoint } from './channel.js';
import { FRAME_HEADER_BYTES, FrameKind, sendFrame } from './messages.js';

/**
 * JSON, and bytes beside it. Those of a request are good only until its handler first waits. Those of an answer are the
 * caller's, and may be leases.
 */
export interface Parcel<Value> {
  readonly value: Value;
  readonly chunks?: readonly Buffer[];
}

/**
 * Resolves to undefined if no answer came. The request may have been carried out all the same. The handler sees
 * `signal` abort, and still answers.
 */
export type BulkProcedure<Request, Answer> = (
  nodeId: number,
  request: Parcel<Request>,
  timeoutMs: number,
  signal?: AbortSignal,
) => Promise<Parcel<Answer> | undefined>;

type Handler<Request, Answer> = (request: Parcel<Request>, signal: AbortSignal) => Promise<Parcel<Answer>>;

interface Label {
  readonly kind: 'call' | 'part' | 'answer' | 'failure' | 'abort';
  readonly callId: number;
  readonly name?: string;
}

export interface BulkCallParts {
  readonly nodeId: number;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Resolves to undefined if the node cannot be reached. */
  readonly channelTo: (nodeId: number) => Promise<Channel | undefined>;
}

const PART_BYTES = 500 * 1024;
const NEVER_ABORTED = new AbortController().signal;

export class BulkCalls {
  private readonly handlers = new Map<string, Handler<never, unknown>>();
  private readonly waiting = new WeakMap<Channel, Map<number, (answer?: Parcel<unknown>) => void>>();
  private lastCallId = 0;

  constructor(private readonly parts: BulkCallParts) {}

  /** Serves a procedure on this node, and returns the way to call it on any. A call to this node has no timeout. */
  define<Request, Answer>(name: string, handle: Handler<Request, Answer>): BulkProcedure<Request, Answer> {
    this.handlers.set(name, handle);
    return (nodeId, request, timeoutMs, signal) =>
      nodeId === this.parts.nodeId
        ? handle(request, signal ?? NEVER_ABORTED)
        : (this.call(nodeId, name, request, timeoutMs, signal) as Promise<Parcel<Answer> | undefined>);
  }

  /** For either end of a connection. */
  endpointFor(channel: Channel): Endpoint {
    const waiting = new Map<number, (answer?: Parcel<unknown>) => void>();
    const running = new Map<number, AbortController>();
    /** Of the answer that is arriving. Its frames come together. */
    const parts: Buffer[] = [];
    this.waiting.set(channel, waiting);
    return {
      entries: (_kind, buffer, start) => {
        const { label, parcel } = unpack(buffer, start);
        if (label.kind === 'call') void this.serve(channel, running, label, parcel);
        else if (label.kind === 'abort') running.get(label.callId)?.abort();
        else if (label.kind === 'failure') waiting.get(label.callId)?.();
        else for (const chunk of parcel.chunks!) parts.push(leaseCopy([chunk]));
        if (label.kind === 'answer') {
          const chunks = parts.splice(0);
          waiting.get(label.callId)?.({ value: parcel.value, chunks });
        }
        return true;
      },
      message() {},
      drained() {},
      closed() {
        for (const finish of waiting.values()) finish();
        for (const call of running.values()) call.abort();
      },
    };
  }

  private async call(
    nodeId: number,
    name: string,
    request: Parcel<unknown>,
    timeoutMs: number,
    signal: AbortSignal | undefined,
  ): Promise<Parcel<unknown> | undefined> {
    const channel = await this.parts.channelTo(nodeId);
    if (channel === undefined || channel.isClosed) return undefined;
    const waiting = this.waiting.get(channel)!;
    const callId = ++this.lastCallId;
    return new Promise((resolve) => {
      const abort = (): void => send(channel, { kind: 'abort', callId });
      const finish = (answer?: Parcel<unknown>): void => {
        waiting.delete(callId);
        timer.cancel();
        signal?.removeEventListener('abort', abort);
        resolve(answer);
      };
      const timer = this.parts.clock.after(timeoutMs, () => {
        abort();
        finish();
      });
      waiting.set(callId, finish);
      send(channel, { kind: 'call', callId, name }, request);
      if (signal?.aborted) abort();
      else signal?.addEventListener('abort', abort);
    });
  }

  private async serve(
    channel: Channel,
    running: Map<number, AbortController>,
    { callId, name }: Label,
    request: Parcel<unknown>,
  ): Promise<void> {
    const handle = this.handlers.get(name!);
    // The node is still starting.
    if (handle === undefined) return send(channel, { kind: 'failure', callId });
    const call = new AbortController();
    running.set(callId, call);
    try {
      const answer = await handle(request as Parcel<never>, call.signal);
      sendAnswer(channel, callId, answer);
    } catch (error) {
      this.parts.logger.error({ err: error, name }, 'a forwarded request failed');
      send(channel, { kind: 'failure', callId });
    }
    running.delete(callId);
  }
}

/** In frames of modest size, which both ends take from the same few classes of their pools. */
function sendAnswer(channel: Channel, callId: number, { value, chunks = [] }: Parcel<unknown>): void {
  let first = 0;
  for (let at = 0, sizeBytes = 0; at < chunks.length; sizeBytes += chunks[at++]!.length) {
    if (sizeBytes === 0 || sizeBytes + chunks[at]!.length <= PART_BYTES) continue;
    send(channel, { kind: 'part', callId }, { value: null, chunks: chunks.slice(first, at) });
    [first, sizeBytes] = [at, 0];
  }
  send(channel, { kind: 'answer', callId }, { value, chunks: chunks.slice(first) });
  chunks.forEach(giveBack);
}

/** A frame holds the length of the JSON, the JSON, and the chunks. */
function send(
  { link, isClosed }: Channel,
  label: Label,
  { value, chunks = [] }: Parcel<unknown> = { value: null },
): void {
  if (isClosed) return;
  const text = JSON.stringify([label, chunks.map(({ length }) => length), value ?? null]);
  const textBytes = Buffer.byteLength(text);
  const memory = bufferPool.take(FRAME_HEADER_BYTES + 4 + textBytes + copiedBytes(chunks));
  let at = memory.writeUInt32BE(textBytes, FRAME_HEADER_BYTES);
  at += memory.write(text, at);
  const loans: Loan[] = [];
  for (const bytes of chunks) {
    if (bytes.length >= LOAN_BYTES_MIN) loans.push({ at, bytes });
    else at += bytes.copy(memory, at);
  }
  sendFrame(link, FrameKind.Parcel, memory, at, loans);
}

function unpack(buffer: Buffer, start: number): { label: Label; parcel: Parcel<unknown> } {
  const textEnd = start + 4 + buffer.readUInt32BE(start);
  const [label, sizes, value] = JSON.parse(buffer.toString('utf8', start + 4, textEnd)) as [Label, number[], unknown];
  let at = textEnd;
  return { label, parcel: { value, chunks: sizes.map((sizeBytes) => buffer.subarray(at, (at += sizeBytes))) } };
}
