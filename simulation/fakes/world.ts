import { setImmediate as realTurn } from 'node:timers/promises';
import type { Timer } from '../../src/platform/clock.js';
import { Agenda, type Dated } from './agenda.js';
import { releaseAligned } from './aligned-memory.js';
import { Dice } from './dice.js';

/** Far above what the longest run needs, so reaching it means that something spins. */
const EVENTS_MAX = 3_000_000;
const RESOLVED = Promise.resolve();

export interface Violation {
  /** The rule that was broken. */
  readonly rule: string;
  readonly detail: string;
  readonly atMs: number;
}

/** Whose event it is. */
export interface Actor {
  /** Whether the event may run now. If not, it is the actor's to drop or to keep. */
  admits(event: Event): boolean;
  /** The event has run, and so has every promise reaction that followed from it. */
  settled(): void;
}

export class Event implements Dated, Timer {
  turn = 0;
  isCancelled = false;

  constructor(
    public atMs: number,
    readonly run: () => void,
    readonly actor: Actor | undefined,
  ) {}

  cancel(): void {
    this.isCancelled = true;
  }
}

/** Virtual time, and the one order in which everything in a run happens. */
export class World {
  readonly dice: Dice;
  nowMs = 0;
  eventCount = 0;
  violation: Violation | undefined;
  /** The noteworthy states that the run has been in. */
  readonly reached = new Set<string>();
  /** The actor that the present event has touched. */
  actor: Actor | undefined;
  private readonly agenda = new Agenda<Event>();
  private readonly awaited = new Map<string, (() => void)[]>();
  private isOver = false;
  private finish = (): void => {};

  /** Callers write `world.trace?.(line)`, so that no line is built unless someone reads it. */
  readonly trace: ((line: string) => void) | undefined;

  constructor(seed: number, print?: (line: string) => void) {
    this.dice = new Dice(seed);
    this.trace = print && ((line) => print(`${this.nowMs.toFixed(3).padStart(10)} ${line}`));
  }

  after(delayMs: number, run: () => void, actor?: Actor): Event {
    const event = new Event(this.nowMs + delayMs, run, actor);
    this.agenda.add(event);
    return event;
  }

  /** For an event that is not on the agenda. */
  reschedule(event: Event, atMs: number): void {
    event.atMs = atMs;
    this.agenda.add(event);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  /** Resolves to whether the condition came to hold in time. */
  async until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    const deadlineMs = this.nowMs + timeoutMs;
    for (let pauseMs = 1; !condition(); pauseMs = Math.min(2 * pauseMs, 32)) {
      if (this.nowMs >= deadlineMs) return false;
      await this.sleep(pauseMs);
    }
    return true;
  }

  reach(state: string): void {
    this.reached.add(state);
    const waiters = this.awaited.get(state);
    if (waiters === undefined) return;
    this.awaited.delete(state);
    for (const resolve of waiters) this.after(0, resolve);
  }

  /** Resolves right after the event that next reaches the state, or after the timeout. */
  next(state: string, timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      this.awaited.set(state, [...(this.awaited.get(state) ?? []), resolve]);
      this.after(timeoutMs, resolve);
    });
  }

  /** Ends the run. It does not throw, because production code further up the stack might catch that. */
  violate(rule: string, detail: string): void {
    if (this.violation !== undefined) return;
    this.violation = { rule, detail, atMs: this.nowMs };
    this.trace?.(`VIOLATION ${rule}: ${detail}`);
  }

  readonly crashed = (error: unknown): void => {
    this.violate('no crash', error instanceof Error ? (error.stack ?? error.message) : String(error));
  };

  spawn(work: Promise<unknown>): void {
    work.catch(this.crashed);
  }

  /** Runs events until the script ends or a rule is broken. Only one world may run at a time. */
  async run(script: () => Promise<void>): Promise<void> {
    process.on('unhandledRejection', this.crashed);
    await new Promise<void>((resolve) => {
      this.finish = resolve;
      this.after(0, () => this.spawn(script().then(() => (this.isOver = true))));
      this.stepSoon();
    });
    // Node reports unhandled rejections only when its own loop turns.
    await realTurn();
    process.off('unhandledRejection', this.crashed);
    releaseAligned();
  }

  /** A tick that is queued from a microtask runs once no microtask is left, at a fraction of the cost of a turn. */
  private readonly stepSoon = (): void => process.nextTick(this.step);

  private readonly step = (): void => {
    try {
      this.actor?.settled();
      const event = this.isOver || this.violation !== undefined ? undefined : this.nextEvent();
      if (event === undefined) return this.finish();
      this.nowMs = event.atMs;
      this.actor = event.actor;
      if (++this.eventCount > EVENTS_MAX) this.violate('no hang', `${EVENTS_MAX} events have run`);
      event.run();
    } catch (error) {
      this.actor = undefined;
      this.crashed(error);
    }
    void RESOLVED.then(this.stepSoon);
  };

  private nextEvent(): Event | undefined {
    for (let event; (event = this.agenda.takeFirst()) !== undefined;) {
      if (!event.isCancelled && (event.actor === undefined || event.actor.admits(event))) return event;
    }
    this.violate('no hang', 'the script waits for something that nothing will bring about');
    return undefined;
  }
}
