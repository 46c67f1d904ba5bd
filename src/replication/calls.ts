import type { Clock, Timer } from '../platform/clock.js';
import type { PeerAnswer, PeerCall } from './messages.js';

export interface PeerCallParts {
  readonly nodeId: number;
  readonly processId: number;
  readonly clock: Clock;
  /** The process that this node is in touch with, if any. */
  readonly processOf: (nodeId: number) => number | undefined;
  readonly send: (nodeId: number, message: PeerCall | PeerAnswer) => void;
  readonly fail: (error: Error) => void;
}

/** Resolves to undefined if no answer came. The request may have been carried out all the same. */
export type Procedure<Request, Answer> = (
  nodeId: number,
  request: Request,
  timeoutMs: number,
) => Promise<Answer | undefined>;

interface Waiting {
  readonly nodeId: number;
  readonly processId: number;
  readonly timer: Timer;
  readonly resolve: (answer: unknown) => void;
}

/** Requests and answers between nodes, as JSON. All that a turn sends to one peer shares a frame. */
export class PeerCalls {
  private readonly handlers = new Map<string, (request: never) => Promise<unknown>>();
  private readonly waiting = new Map<number, Waiting>();
  private lastCallId = 0;

  constructor(private readonly parts: PeerCallParts) {}

  /** Serves a procedure on this node, and returns the way to call it on any. A call to this node has no timeout. */
  define<Request, Answer>(name: string, handle: (request: Request) => Promise<Answer>): Procedure<Request, Answer> {
    this.handlers.set(name, handle);
    return (nodeId, request, timeoutMs) =>
      nodeId === this.parts.nodeId
        ? handle(request)
        : (this.call(nodeId, name, request, timeoutMs) as Promise<Answer | undefined>);
  }

  receive(from: number, message: PeerCall | PeerAnswer): void {
    const { processId, send, fail } = this.parts;
    const { callId, callerProcessId } = message;
    if (message.kind === 'answer') {
      if (callerProcessId === processId) this.finish(callId, message.answer);
      return;
    }
    const answer = (value?: unknown): void => send(from, { kind: 'answer', callId, callerProcessId, answer: value });
    const handle = this.handlers.get(message.name);
    if (handle === undefined) answer();
    else handle(message.request as never).then(answer, fail);
  }

  /** Gives up on the calls to processes that are out of touch. */
  peersChanged(): void {
    for (const [callId, { nodeId, processId }] of this.waiting) {
      if (this.parts.processOf(nodeId) !== processId) this.finish(callId, undefined);
    }
  }

  close(): void {
    for (const callId of this.waiting.keys()) this.finish(callId, undefined);
  }

  private call(nodeId: number, name: string, request: unknown, timeoutMs: number): Promise<unknown> {
    const { clock, processOf, send } = this.parts;
    const processId = processOf(nodeId);
    if (processId === undefined) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const callId = ++this.lastCallId;
      const timer = clock.after(timeoutMs, () => this.finish(callId, undefined));
      this.waiting.set(callId, { nodeId, processId, timer, resolve });
      send(nodeId, { kind: 'call', callId, callerProcessId: this.parts.processId, name, request });
    });
  }

  private finish(callId: number, answer: unknown): void {
    const waiting = this.waiting.get(callId);
    this.waiting.delete(callId);
    waiting?.timer.cancel();
    waiting?.resolve(answer);
  }
}
