import { defaultSettings, type Settings } from '../src/config/settings.js';
import { EmbeddedStore } from '../src/control/store/embedded.js';
import { openNode, type RunningNode } from '../src/node.js';
import { errorCodeOf } from '../src/platform/disk.js';
import { Teardown } from '../src/platform/teardown.js';
import { Metrics } from '../src/telemetry/metrics.js';
import { collectTags } from './clients/batches.js';
import { FakeDisk } from './fakes/disk.js';
import { Drive } from './fakes/drive.js';
import { describeFields, listeningLogger } from './fakes/logger.js';
import type { FakeNetwork } from './fakes/network.js';
import { FakeObjectStore, type ObjectServer } from './fakes/objects.js';
import { FakeProcess } from './fakes/process.js';
import { FakeStore, StoreRoute, type StoreServer } from './fakes/store.js';
import type { World } from './fakes/world.js';
import type { ClusterPlan } from './plan.js';

export const KAFKA_PORT = 1;
export const PEER_PORT = 2;
export const CLUSTER_SECRET = 'a secret of the simulation';
const ZONE_COUNT = 3;
const STOP_MS_MAX = 30_000;

export interface MachineSurroundings {
  readonly world: World;
  readonly plan: ClusterPlan;
  readonly network: FakeNetwork;
  /** Undefined for a single node, which runs the real embedded store on its drive. */
  readonly store: StoreServer | undefined;
  readonly objects: ObjectServer;
  /** Returns what to call after each event of the node. */
  inspect(machine: Machine, node: RunningNode): () => void;
}

/** A host with its drive, on which one process of a node runs after another. */
export class Machine {
  readonly host: string;
  readonly zone: string;
  readonly drive: Drive;
  readonly storeRoute = new StoreRoute();
  /** The batches that have been durable on the drive at some time. */
  readonly durableBatchIds = new Set<number>();
  /** Every replica id that has been seen here. */
  readonly replicaIds = new Set<number>();
  process: FakeProcess | undefined;
  /** Set once the present process has opened it. */
  node: RunningNode | undefined;
  metrics = new Metrics();
  settings: Settings;
  /** Set once something has been done to the drive that the node may complain of. */
  isDamaged = false;
  /** Whether the node may refuse to run, and the reason that it last gave. */
  mayRefuse = false;
  refusal: string | undefined;
  private teardown = new Teardown();

  constructor(
    private readonly surroundings: MachineSurroundings,
    readonly nodeId: number,
  ) {
    const { world, plan, store } = surroundings;
    const host = (this.host = `node${nodeId}`);
    this.zone = `zone${nodeId % ZONE_COUNT}`;
    this.drive = new Drive(world, host, plan.diskDelayMsMax, (block) => collectTags(block, this.durableBatchIds));
    this.settings = defaultSettings({
      'canary.enable': false,
      ...plan.settings,
      'node.id': nodeId,
      listeners: [{ scheme: 'plaintext', host, port: KAFKA_PORT }],
      ...(store && {
        'etcd.endpoints': ['simulated'],
        'broker.rack': this.zone,
        'follower.fetch.clients': 'all',
        'peer.listener': { host, port: PEER_PORT },
        'cluster.secret': CLUSTER_SECRET,
      }),
    });
  }

  /** Does nothing while a process runs. */
  start(): void {
    if (this.process !== undefined) return;
    const { world, plan, network, store } = this.surroundings;
    this.note('starts');
    const process = (this.process = new FakeProcess(world));
    const disk = new FakeDisk(this.drive, process);
    const fail = (error: unknown): void => this.failed(process, disk, error);
    network.setPower(this.host, true);
    const opening = openNode({
      settings: this.settings,
      storageLimits: plan.limits,
      clock: process,
      random: world.dice,
      disk,
      network: network.attach(this.host, process),
      openStore: async (storeDisk, failStore) =>
        store ? new FakeStore(store, this.storeRoute, process) : EmbeddedStore.open(storeDisk, failStore, process),
      objectStore: this.settings['object.store.url']
        ? new FakeObjectStore(this.surroundings.objects, process)
        : undefined,
      metrics: (this.metrics = new Metrics()),
      logger: listeningLogger((level, message, fields) => this.logged(disk, level, message, fields)),
      teardown: (this.teardown = new Teardown()),
      fail,
    });
    void opening.then((node) => {
      this.node = node;
      process.settled = this.surroundings.inspect(this, node);
    }, fail);
  }

  /** The kernel lives on, with its cache and its sockets. */
  kill(): void {
    this.note('is killed');
    this.endProcess(true);
    this.drive.processEnded();
  }

  losePower(): void {
    this.note('loses power');
    this.surroundings.network.setPower(this.host, false);
    this.endProcess(false);
    this.drive.losePower();
  }

  async stop(): Promise<void> {
    const { process } = this;
    if (process === undefined || this.node === undefined) return this.kill();
    this.note('is told to stop');
    process.defer(() => this.exit(process));
    await this.surroundings.world.until(() => !process.isAlive, Infinity);
  }

  /** Returns the step that lets the process run on. */
  freeze(): () => void {
    const { process } = this;
    this.note('freezes');
    if (process !== undefined) process.isFrozen = true;
    return () => {
      this.note('thaws');
      process?.thaw();
      this.surroundings.network.retryStalled();
    };
  }

  note(event: string): void {
    this.surroundings.world.trace?.(`${this.host} ${event}`);
  }

  /** Runs the teardown, as a real process does on a signal or a failure. */
  private exit(process: FakeProcess, afterwards = (): void => {}): void {
    const { world } = this.surroundings;
    process.after(STOP_MS_MAX, () => world.violate('no hang', `${this.host} does not finish stopping`));
    const end = (): void => {
      if (this.process === process) this.kill();
      afterwards();
    };
    // Whatever makes a step fail has been judged already, when it made the node fail.
    void this.teardown.run().then(end, end);
  }

  private failed(process: FakeProcess, { dealt }: FakeDisk, error: unknown): void {
    const { world } = this.surroundings;
    this.note(`fails: ${String(error)}`);
    if (this.mayRefuse) {
      this.refusal ??= error instanceof Error ? `${error.constructor.name}: ${error.message}` : String(error);
      this.exit(process);
    } else if (dealt === 'EIO' || this.isOwedToStop(error)) {
      world.reach('a node stopped itself');
      this.exit(process, () => world.after(world.dice.scale(1, 300), () => this.start()));
    } else world.violate('no crash', `${this.host}: ${error instanceof Error ? error.stack : String(error)}`);
  }

  /** A node that is stopping no longer waits for space, and closes files under its readers. */
  private isOwedToStop(error: unknown): boolean {
    const code = errorCodeOf(error) ?? errorCodeOf((error as Error).cause);
    return this.teardown.hasBegun && (code === 'ENOSPC' || code === 'EBADF');
  }

  private logged({ dealt }: FakeDisk, level: string, message: string, fields: object): void {
    const { world } = this.surroundings;
    world.trace?.(`${this.host} ${level}: ${message} ${describeFields(fields)}`);
    const isAboutDamage = /damaged|may be missing/.test(message);
    world.reach(
      isAboutDamage ? `damage was found in ${'fromOffset' in fields ? 'a segment' : 'the journal'}` : message,
    );
    if (isAboutDamage && message.includes('.pack')) world.reach('damage was found in a pack');
    const hasStrayError = 'err' in fields && dealt !== 'EIO' && !this.isOwedToStop(fields.err);
    const isFalseAlarm = isAboutDamage ? !this.isDamaged : hasStrayError;
    if (isFalseAlarm) world.violate('no false alarm', `${this.host}: ${message} ${describeFields(fields)}`);
  }

  private endProcess(hadPower: boolean): void {
    const { process } = this;
    if (process === undefined) return;
    process.isAlive = process.isFrozen = false;
    this.process = this.node = undefined;
    this.surroundings.network.processEnded(process, hadPower);
  }
}
