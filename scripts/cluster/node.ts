import { join } from 'node:path';
import { PROJECT_DIR } from '../tools/folder.js';
import { freeAddresses, freePort, LOOPBACK, type SecuredScheme } from './ports.js';
import { makeScratchDir, removeDir } from './scratch.js';
import { Server } from './server.js';

export interface NodeOptions {
  /** The bundled CLI. By default `BROKER_CLI`, or else what `npm run build` made. */
  cli?: string;
  /** Kept after `stop`. By default a scratch directory, which is removed. */
  dataDir?: string;
  /** Passed with `--set`. */
  settings?: Record<string, string | number | boolean>;
  /** More arguments for `quorate start`. */
  args?: readonly string[];
  env?: Record<string, string | undefined>;
  /** A program that replaces itself with the node, such as `['taskset', '-c', '0']`. */
  commandPrefix?: readonly string[];
  /** For Node.js itself, such as `--cpu-prof`. */
  nodeFlags?: readonly string[];
  port?: number;
  httpPort?: number;
  /** Besides the plaintext listener. `addressOf` says where they are. */
  moreListeners?: readonly SecuredScheme[];
  /** Leave out for a single node. */
  membership?: Membership;
  onLine?: (line: string) => void;
}

export interface Membership {
  etcdEndpoints: readonly string[];
  nodeId: number;
  zone: string;
  secret: string;
  peerPort: number;
}

export function cliPath(): string {
  return process.env.BROKER_CLI ?? join(PROJECT_DIR, 'dist/quorate.js');
}

/** A `quorate start` process. */
export class BrokerNode extends Server {
  readonly nodeId: number;
  readonly host = LOOPBACK;
  readonly port: number;
  /** host:port of the Kafka listener. */
  readonly address: string;
  readonly httpUrl: string;
  /** What /metrics asks for, which on loopback is nothing. */
  readonly scrapeHeaders: Record<string, string> = {};
  readonly dataDir: string;
  readonly #httpPort: number;
  readonly #options: NodeOptions;
  readonly #moreAddresses: ReadonlyMap<SecuredScheme, string>;

  constructor(
    options: NodeOptions,
    dataDir: string,
    port: number,
    httpPort: number,
    moreAddresses: ReadonlyMap<SecuredScheme, string>,
  ) {
    super();
    this.#moreAddresses = moreAddresses;
    this.nodeId = options.membership?.nodeId ?? 0;
    this.port = port;
    this.address = `${LOOPBACK}:${port}`;
    this.httpUrl = `http://${LOOPBACK}:${httpPort}`;
    this.dataDir = dataDir;
    this.#httpPort = httpPort;
    this.#options = options;
  }

  addressOf(scheme: SecuredScheme): string {
    const address = this.#moreAddresses.get(scheme);
    if (address === undefined) throw new Error(`${scheme} is not among the node's moreListeners`);
    return address;
  }

  /** What the current or last run printed. */
  get logs(): readonly string[] {
    return this.child.lines;
  }

  ready(): Promise<void> {
    return this.waitForLog('ready');
  }

  /** Waits until this run has logged a line whose `msg` is exactly `message`. */
  waitForLog(message: string): Promise<void> {
    const field = `"msg":${JSON.stringify(message)}`;
    return this.child.waitUntil(`node ${this.nodeId} to log "${message}"`, () =>
      this.logs.some((line) => line.includes(field)),
    );
  }

  /** Kills the node and removes its scratch directory. */
  async stop(): Promise<void> {
    if (this.isRunning) await this.kill();
    if (this.#options.dataDir === undefined) await removeDir(this.dataDir);
  }

  protected command() {
    const { cli = cliPath(), commandPrefix = [], nodeFlags = [], args = [], settings = {} } = this.#options;
    const { membership, env, onLine } = this.#options;
    const commandLine = [...commandPrefix, process.execPath, ...nodeFlags, cli, 'start'];
    commandLine.push('--data-dir', this.dataDir, '--listen', this.address, '--http', `${LOOPBACK}:${this.#httpPort}`);
    for (const [scheme, address] of this.#moreAddresses) commandLine.push('--listen', `${scheme}://${address}`);
    if (membership !== undefined) {
      commandLine.push('--etcd', membership.etcdEndpoints.join(','), '--node-id', String(membership.nodeId));
      commandLine.push('--zone', membership.zone, '--peer', `${LOOPBACK}:${membership.peerPort}`);
    }
    for (const [key, value] of Object.entries(settings)) commandLine.push('--set', `${key}=${value}`);
    commandLine.push(...args);
    return { commandLine, env: { ...(membership && { QUORATE_CLUSTER_SECRET: membership.secret }), ...env }, onLine };
  }
}

/** Each further core listens on the port after that of the one before. */
export function coreCountOf({ args = [], settings }: NodeOptions): number {
  return Number(args.includes('--cores') ? args[args.indexOf('--cores') + 1] : settings?.cores) || 1;
}

/** Chooses a node's ports and directory, but does not launch it. */
export async function prepareNode(options: NodeOptions = {}): Promise<BrokerNode> {
  const dataDir = options.dataDir ?? (await makeScratchDir('node'));
  return new BrokerNode(
    options,
    dataDir,
    options.port ?? (await freePort(coreCountOf(options))),
    options.httpPort ?? (await freePort()),
    await freeAddresses(options.moreListeners, coreCountOf(options)),
  );
}

/** Starts a node and waits until it is ready. */
export async function startNode(options: NodeOptions = {}): Promise<BrokerNode> {
  const node = await prepareNode(options);
  try {
    await node.restart();
  } catch (error) {
    await node.stop();
    throw error;
  }
  return node;
}
