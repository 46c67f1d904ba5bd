import { removeDir } from '../scripts/cluster/scratch.js';
import type { SystemName } from './options.js';
import { describeError } from './report.js';
import { type Context, startSystems, type System } from './systems.js';
import { deleteTopicsOf, forgetTopicsOf } from './topics.js';

/** The three-node clusters that all parts share. One that has failed is replaced, so that it spoils no later figure. */
export class Fleet {
  readonly #running = new Map<SystemName, System>();

  constructor(private readonly context: Context) {}

  /** Starts the system's cluster if need be. */
  async get(name: SystemName): Promise<System> {
    if (!this.#running.has(name)) {
      const systems: SystemName[] = name === 'quorate' ? [name] : ['kafka', 'kafkaSync'];
      const options = { ...this.context.options, systems };
      for (const system of await startSystems({ ...this.context, options })) this.#running.set(system.name, system);
    }
    return this.#running.get(name)!;
  }

  async all(): Promise<System[]> {
    const systems: System[] = [];
    for (const name of this.context.options.systems) systems.push(await this.get(name));
    return systems;
  }

  /** Leaves no cluster with the topics of a scenario. */
  async clear(): Promise<void> {
    const clearing = Array.from(this.#running.values(), (system) =>
      deleteTopicsOf(system).catch((error: unknown) => {
        console.log(`${system.name} is replaced, as it did not delete its topics: ${describeError(error)}`);
        return this.discard(system.name);
      }),
    );
    await Promise.all(clearing);
  }

  /** Stops the system's cluster, if it runs, and deletes its data. */
  async discard(name: SystemName): Promise<void> {
    const system = this.#running.get(name);
    if (system === undefined) return;
    for (const other of this.#running.values()) {
      if (other.directory === system.directory) this.#running.delete(other.name);
    }
    forgetTopicsOf(system);
    await system.stop();
    await removeDir(system.directory);
  }

  async discardAll(): Promise<void> {
    for (const name of this.#running.keys()) await this.discard(name);
  }
}
