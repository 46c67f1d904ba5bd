import { join } from 'node:path';
import { ensureEtcd, type Tool } from '../tools/index.js';
import { freePort, LOOPBACK } from './ports.js';
import { makeScratchDir, removeDir } from './scratch.js';
import { Server } from './server.js';

export interface EtcdOptions {
  members?: 1 | 3;
  /** Kept after `stop`. By default the data goes to a scratch directory, which is removed. */
  directory?: string;
  /** Chooses each member's client port, then its peer port. */
  nextPort?: () => Promise<number>;
  /** With these PEM files, the endpoints use mutual TLS. */
  tls?: { keystore: string; truststore: string };
}

export interface Etcd {
  members: EtcdMember[];
  /** Client URLs. */
  endpoints: string[];
  /** These four act on every member. */
  kill(): Promise<void>;
  freeze(): void;
  thaw(): void;
  restart(): Promise<void>;
  stop(): Promise<void>;
}

interface MemberAddress {
  name: string;
  clientUrl: string;
  peerUrl: string;
  /** `clientUrl` is then used only to check the member's health. */
  tls?: EtcdOptions['tls'] & { url: string };
}

export class EtcdMember extends Server {
  readonly endpoint: string;
  readonly #healthUrl: string;
  readonly #tool: Tool;
  readonly #flags: Record<string, string>;

  constructor(tool: Tool, directory: string, self: MemberAddress, all: readonly MemberAddress[]) {
    super();
    const { tls } = self;
    this.endpoint = tls?.url ?? self.clientUrl;
    this.#healthUrl = `${self.clientUrl}/health`;
    this.#tool = tool;
    this.#flags = {
      name: self.name,
      'data-dir': join(directory, self.name),
      'listen-client-urls': self.clientUrl,
      'advertise-client-urls': self.clientUrl,
      'listen-peer-urls': self.peerUrl,
      'initial-advertise-peer-urls': self.peerUrl,
      'initial-cluster': all.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(','),
      ...(tls && {
        'listen-client-urls': `${self.clientUrl},${tls.url}`,
        'cert-file': tls.keystore,
        'key-file': tls.keystore,
        'trusted-ca-file': tls.truststore,
        'client-cert-auth': 'true',
      }),
      // A lone member cannot lose an election, so it need not wait long to hold one.
      ...(all.length === 1 && { 'heartbeat-interval': '20', 'election-timeout': '100' }),
    };
  }

  /** Ready means part of a quorum. */
  ready(): Promise<void> {
    return this.child.waitUntil(`etcd at ${this.endpoint} to be healthy`, async () => {
      const response = await fetch(this.#healthUrl, { signal: AbortSignal.timeout(2000) });
      return (await response.text()).includes('"true"');
    });
  }

  protected command() {
    const flags = Object.entries(this.#flags).map(([name, value]) => `--${name}=${value}`);
    return { commandLine: [this.#tool.command, ...flags], env: this.#tool.env };
  }
}

export async function startEtcd(options: EtcdOptions = {}): Promise<Etcd> {
  const { members: memberCount = 1, nextPort = freePort } = options;
  const tool = await ensureEtcd();
  const directory = options.directory ?? (await makeScratchDir('etcd'));
  const nextUrl = async () => `http://${LOOPBACK}:${await nextPort()}`;
  const addresses: MemberAddress[] = [];
  for (let index = 0; index < memberCount; index++) {
    const tls = options.tls && { ...options.tls, url: `https://${LOOPBACK}:${await nextPort()}` };
    addresses.push({ name: `etcd-${index}`, clientUrl: await nextUrl(), peerUrl: await nextUrl(), tls });
  }
  const members = addresses.map((address) => new EtcdMember(tool, directory, address, addresses));
  const etcd: Etcd = {
    members,
    endpoints: members.map((member) => member.endpoint),
    async kill() {
      await Promise.all(members.map((member) => member.kill()));
    },
    freeze: () => members.forEach((member) => member.freeze()),
    thaw: () => members.forEach((member) => member.thaw()),
    async restart() {
      await Promise.all(members.map((member) => member.restart()));
    },
    async stop() {
      await etcd.kill();
      if (options.directory === undefined) await removeDir(directory);
    },
  };
  try {
    await etcd.restart();
  } catch (error) {
    await etcd.stop();
    throw error;
  }
  return etcd;
}
