import { randomBytes } from 'node:crypto';
import { nodeIdOfCore } from '../config/cores.js';
import type { Settings } from '../config/settings.js';
import type { MetadataStore } from '../control/store/store.js';
import { storeKindOf } from '../node/parts.js';
import { assert } from '../platform/assert.js';
import { joinFamilies } from '../telemetry/exposition.js';
import type { Metrics } from '../telemetry/metrics.js';
import { CoreProcess } from './core-process.js';
import { SharedStore } from './shared-store.js';

/** Every core but the first, which runs in this process and owns them. */
export class FurtherCores {
  /** The host's, with what its cores need to reach each other. */
  readonly settings: Settings;
  /** Resolves once every core has bound its ports and registered. */
  readonly joined: Promise<void>;
  readonly ready: Promise<unknown>;
  private readonly processes: readonly CoreProcess[];
  private store: SharedStore | undefined;
  private isOpen = false;
  private stopping: Promise<Error | undefined> | undefined;

  /** The processes load their code while the first core starts, and touch nothing before `open`. */
  constructor(settings: Settings, fail: (error: unknown) => void) {
    this.settings = storeKindOf(settings) === 'etcd' ? settings : withLoopbackPeers(settings);
    const processes = (this.processes = Array.from({ length: settings.cores - 1 }, (_, index) => {
      const core = index + 1;
      return new CoreProcess({
        name: `core ${core} (node ${nodeIdOfCore(settings['node.id'], core)})`,
        serveStore: (request, tell) => {
          assert(this.store !== undefined, 'a core asks for a store that is not shared');
          this.store.serve(request, tell).catch(fail);
        },
        fail,
      });
    }));
    this.joined = Promise.all(processes.map(({ joined }) => joined.opened)).then(() => {
      for (const core of processes) core.send({ kind: 'allJoined' });
    });
    this.ready = Promise.all(processes.map(({ ready }) => ready.opened));
  }

  /** Returns what the first core uses in place of `embedded`. */
  share(embedded: MetadataStore): MetadataStore {
    return (this.store = new SharedStore(embedded, () => this.stop()));
  }

  /** Call once the first core has shown that the directory and the store belong together. */
  open(): void {
    if (this.isOpen) return;
    this.isOpen = true;
    for (const [index, core] of this.processes.entries())
      core.send({ kind: 'open', hostSettings: this.settings, core: index + 1 });
  }

  async exposeMetrics(first: Metrics): Promise<Buffer[]> {
    const snapshots = await Promise.all([
      first.snapshot({ core: '0' }),
      ...this.processes.map((core, index) => core.scrape(index + 1)),
    ]);
    return joinFamilies(snapshots.flat());
  }

  /** Resolves once all are gone, to the first failure among them. May be called more than once. */
  stop(): Promise<Error | undefined> {
    this.stopping ??= Promise.all(this.processes.map((core) => core.stop())).then((ends) => ends.find(Boolean));
    return this.stopping;
  }
}

/** The secret keeps the host's other programs out. It is new at every start, and never stored. */
function withLoopbackPeers(settings: Settings): Settings {
  const secret = randomBytes(32).toString('hex');
  return { ...settings, 'peer.listener': { host: '127.0.0.1', port: 0 }, 'cluster.secret': secret };
}
