/** Stops what was started, last first. */
export class Teardown {
  private readonly steps: (() => unknown)[] = [];
  private hasEnded = false;
  private running: Promise<void> | undefined;

  get hasBegun(): boolean {
    return this.running !== undefined;
  }

  /** A start that was given up may still add steps. Those run by themselves. */
  add(step: () => unknown): void {
    this.steps.push(step);
    if (this.hasEnded) this.runSteps().catch(() => {});
  }

  /** Every step runs even if an earlier one fails. The first failure is thrown at the end. */
  run(): Promise<void> {
    return (this.running ??= this.runSteps());
  }

  private async runSteps(): Promise<void> {
    const failures: unknown[] = [];
    for (let step = this.steps.pop(); step !== undefined; step = this.steps.pop()) {
      try {
        await step();
      } catch (error) {
        failures.push(error);
      }
    }
    this.hasEnded = true;
    if (failures.length > 0) throw failures[0];
  }
}
