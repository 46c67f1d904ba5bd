import { Child, type ChildOptions, type Exit } from './child.js';

/** A server that can be killed, frozen and started again with the same ports and directory. */
export abstract class Server {
  #child: Child | undefined;

  /** The current run, or the last one if the server is down. */
  get child(): Child {
    if (this.#child === undefined) throw new Error('the server has never been launched');
    return this.#child;
  }

  get pid(): number {
    return this.child.pid;
  }

  get isRunning(): boolean {
    return this.#child?.isRunning ?? false;
  }

  /** Starts the process without waiting for it. */
  launch(): void {
    if (this.isRunning) throw new Error('the server is already running');
    const { commandLine, ...options } = this.command();
    this.#child = new Child(commandLine, options);
  }

  /** Kills the server if it is running, starts it, and waits until it is ready. */
  async restart(): Promise<void> {
    if (this.isRunning) await this.kill();
    this.launch();
    await this.ready();
  }

  /** kill -9. */
  kill(): Promise<Exit> {
    return this.child.end('SIGKILL');
  }

  /** SIGTERM. */
  terminate(): Promise<Exit> {
    return this.child.end('SIGTERM');
  }

  freeze(): void {
    this.child.signal('SIGSTOP');
  }

  thaw(): void {
    this.child.signal('SIGCONT');
  }

  abstract ready(): Promise<void>;

  protected abstract command(): ChildOptions & { commandLine: string[] };
}
