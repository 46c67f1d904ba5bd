import type { Clock, Timer } from './clock.js';

/** Background work that runs periodically, and never twice at once. */
export class Chore {
  private readonly timer: Timer;
  private isRunning = false;
  private isStopped = false;
  private isDue = false;

  constructor(
    private readonly clock: Clock,
    periodMs: number,
    private readonly work: () => void | Promise<void>,
    private readonly fail: (error: unknown) => void,
  ) {
    this.timer = clock.every(periodMs, () => void this.run());
  }

  /** Runs once more without waiting for the period: after this turn, or after the run that is under way. */
  hasten(): void {
    if (this.isDue) return;
    this.isDue = true;
    this.clock.defer(() => void this.run());
  }

  /** Work that is under way is left to finish, and its failure no longer counts. */
  stop(): void {
    this.isStopped = true;
    this.timer.cancel();
  }

  private async run(): Promise<void> {
    if (this.isRunning || this.isStopped) return;
    this.isRunning = true;
    this.isDue = false;
    try {
      await this.work();
    } catch (error) {
      if (!this.isStopped) this.fail(error);
    }
    this.isRunning = false;
    if (this.isDue) this.clock.defer(() => void this.run());
  }
}
