import { type Clock, sleep, type Timer } from '../platform/clock.js';
import type { Disk } from '../platform/disk.js';
import { type Random, randomUuid } from '../platform/random.js';
import { checkFormatVersion } from '../storage/errors.js';
import { checkStore, type Identity, writeIdentity } from './identity.js';
import { forgetting } from './node-changes.js';
import { type ClusterRecord, keys, type LoginKeyRecord, METADATA_FORMAT_VERSION, type NodeRecord } from './records.js';
import { type MetadataStore, StoreClosedError, StoreUnavailableError } from './store/store.js';
import { refuseLostCore, surplusCores } from './surplus-cores.js';
import type { ClusterView } from './view.js';

const RETRY_AFTER_MS = 200;
const SAVE_REVISION_EVERY_MS = 1000;

export interface RegistrationParts {
  readonly store: MetadataStore;
  readonly view: ClusterView;
  readonly disk: Disk;
  readonly clock: Clock;
  readonly random: Random;
  readonly fail: (error: unknown) => void;
}

/** Joins a node to its cluster, and stops it if it is ever removed or replaced. */
export class Registration {
  private timer: Timer | undefined;
  private saving: Promise<void> | undefined;
  private unsubscribe: (() => void) | undefined;

  constructor(private readonly parts: RegistrationParts) {}

  /**
   * Waits for the store for as long as it takes. A new directory adopts the store's cluster, or founds one. Resolves to
   * undefined if a command is still filling the store.
   */
  async findCluster(
    known: Identity | undefined,
    owner: Pick<Identity, 'nodeId' | 'store'>,
    acceptsLoss: boolean,
  ): Promise<Identity | undefined> {
    const { store, view, disk, random } = this.parts;
    await this.persist(async () => {
      await store.sync();
      if (known !== undefined || view.cluster !== undefined) return true;
      const cluster: ClusterRecord = { formatVersion: METADATA_FORMAT_VERSION, clusterId: randomUuid(random) };
      await store.transact({
        expect: [{ key: keys.cluster, revision: 0 }],
        apply: [{ put: keys.cluster, value: JSON.stringify(cluster) }],
      });
      return false;
    });
    if (view.cluster?.filling !== undefined) return undefined;
    if (known !== undefined) checkStore(known, view.cluster?.clusterId, view.revision);
    else if (owner.store === 'embedded' && !acceptsLoss) refuseLostCore(view, owner.nodeId);
    const { clusterId, formatVersion } = view.cluster!;
    checkFormatVersion('the metadata store', formatVersion, METADATA_FORMAT_VERSION);
    const identity = known ?? { ...owner, clusterId, storeRevision: view.revision };
    if (known === undefined) await writeIdentity(disk, identity);
    return identity;
  }

  /** The first node that needs the key makes it. */
  async findLoginKey(): Promise<string> {
    const { store, view, random } = this.parts;
    await this.persist(async () => {
      await store.sync();
      if (view.loginKey !== undefined) return true;
      const record: LoginKeyRecord = { key: random.bytes(32).toString('base64') };
      await store.transact({
        expect: [{ key: keys.loginKey, revision: 0 }],
        apply: [{ put: keys.loginKey, value: JSON.stringify(record) }],
      });
      return false;
    });
    return view.loginKey!.key;
  }

  /**
   * Publishes the node's record. Its new process id tells everyone that the previous process is gone. A host's first
   * core begins by forgetting the cores beyond `coreCount`, and is refused unless they are empty.
   */
  async register(node: NodeRecord, identity: Identity, coreCount: number): Promise<void> {
    const { store, view } = this.parts;
    const key = keys.node(node.nodeId);
    await this.persist(async () => {
      await store.sync();
      checkStore(identity, view.cluster?.clusterId, view.revision);
      const stored = view.nodes.get(node.nodeId);
      if (stored?.value.processId === node.processId) return true;
      if (stored !== undefined && stored.value.hostId !== node.hostId) {
        const { hostId } = stored.value;
        const owner = hostId === undefined ? 'another host' : `a core of the host with node.id ${hostId}`;
        throw new Error(`node id ${node.nodeId} belongs to ${owner}; choose another node.id`);
      }
      const [surplus] = surplusCores(view, node.nodeId, coreCount);
      if (surplus !== undefined) {
        await store.transact(forgetting(surplus));
        return false;
      }
      // Conditional, so that a write which timed out cannot land after that of a later process.
      await store.transact({
        expect: [{ key, revision: stored?.revision ?? 0 }],
        apply: [{ put: key, value: JSON.stringify(node) }],
      });
      return false;
    });
    this.guard(node, identity);
  }

  async close(): Promise<void> {
    this.timer?.cancel();
    this.unsubscribe?.();
    await this.saving;
  }

  private guard(node: NodeRecord, identity: Identity): void {
    const { view, disk, clock, fail } = this.parts;
    let seen = { ...identity, storeRevision: view.revision };
    let savedRevision = identity.storeRevision;
    this.unsubscribe = view.subscribe(() => {
      try {
        if (!view.nodes.has(node.nodeId)) throw new Error(`node ${node.nodeId} has been removed from the cluster`);
        if (view.nodes.get(node.nodeId)?.value.processId !== node.processId) {
          throw new Error(`another process has registered as node ${node.nodeId}`);
        }
        seen = { ...seen, storeRevision: view.revision };
      } catch (error) {
        fail(error);
      }
    });
    this.timer = clock.every(SAVE_REVISION_EVERY_MS, () => {
      if (this.saving !== undefined || savedRevision === seen.storeRevision) return;
      savedRevision = seen.storeRevision;
      this.saving = writeIdentity(disk, seen).then(() => (this.saving = undefined), fail);
    });
  }

  private async persist(attempt: () => Promise<boolean>): Promise<void> {
    for (;;) {
      try {
        if (await attempt()) return;
      } catch (error) {
        if (!(error instanceof StoreUnavailableError) || error instanceof StoreClosedError) throw error;
        await sleep(this.parts.clock, RETRY_AFTER_MS);
      }
    }
  }
}
