// `quorate/testcontainers`: one broker in a container, for an application's tests.
import {
  AbstractStartedContainer,
  GenericContainer,
  type StartedTestContainer,
  type WaitStrategy,
} from 'testcontainers';
import { formatAddress } from '../config/address.js';
import { CONTAINER_PORTS } from '../config/container.js';
import type { AliasName, SettingName } from '../config/schema.js';
import { SettingError } from '../config/setting-error.js';
import { type GivenValue, parseSource, variableName } from '../config/sources.js';
import { AddressHandover, WAITING_ENTRYPOINT } from './handover.js';

/** Each of these would move or hide one of the mapped ports. */
const RESERVED = ['listeners', 'advertised.listeners', 'http.listener', 'http.ssl.enable', 'cores'] as const;

export type ContainerSettings = {
  readonly [Name in Exclude<SettingName | AliasName, (typeof RESERVED)[number]>]?: GivenValue;
};

const PRINT_ADMIN_TOKEN = 'printf %s "${QUORATE_ADMIN_TOKEN:-$(cat "$QUORATE_DATA_DIR/admin.token")}"';

/** Once it has started, topics can be created and groups joined, with no wait before a group's first assignment. */
export class QuorateContainer extends GenericContainer {
  #furtherWait: WaitStrategy | undefined;

  /** `image` is one that was built from docker/Dockerfile. */
  constructor(image: string) {
    super(image);
    this.withExposedPorts(CONTAINER_PORTS.host, CONTAINER_PORTS.http)
      .withEntrypoint(WAITING_ENTRYPOINT)
      .withCommand(['start'])
      .withSettings({ 'allow.anonymous': true, 'group.initial.rebalance.delay.ms': 0 });
  }

  /** Adds settings, such as `{ 'num.partitions': 6 }`. A bad name or value throws at once. */
  withSettings(settings: ContainerSettings): this {
    const parsed = parseSource(settings, String);
    const reserved = RESERVED.find((name) => name in parsed);
    if (reserved !== undefined) throw new SettingError(`${reserved} cannot be set, as QuorateContainer maps the ports`);
    for (const [name, value] of Object.entries(settings)) {
      if (value !== undefined) this.withEnvironment({ [variableName(name)]: String(value) });
    }
    return this;
  }

  /** Clients must log in, over SASL without TLS. Make their users through the HTTP API, or with `exec`. */
  withSasl(): this {
    const listeners = [CONTAINER_PORTS.host, CONTAINER_PORTS.siblings].map((port) => `sasl_plaintext://:${port}`);
    return this.withEnvironment({ [variableName('listeners')]: listeners.join() });
  }

  /** It is waited for once the broker is ready. */
  override withWaitStrategy(waitStrategy: WaitStrategy): this {
    this.#furtherWait = waitStrategy;
    return this;
  }

  override async start(): Promise<StartedQuorateContainer> {
    const alias = this.networkMode === undefined ? undefined : this.networkAliases[0];
    super.withWaitStrategy(new AddressHandover(alias, this.#furtherWait));
    const container = await super.start();
    const { stdout: adminToken } = await container.exec(['sh', '-c', PRINT_ADMIN_TOKEN]);
    return new StartedQuorateContainer(container, adminToken, alias);
  }
}

/** Docker maps other ports after `restart()`, so ask for the addresses again. */
export class StartedQuorateContainer extends AbstractStartedContainer {
  readonly #adminToken: string;
  readonly #alias: string | undefined;

  constructor(container: StartedTestContainer, adminToken: string, alias: string | undefined) {
    super(container);
    this.#adminToken = adminToken;
    this.#alias = alias;
  }

  /** For clients on the host, as `host:port`. */
  getBootstrapServers(): string[] {
    return [this.#mapped(CONTAINER_PORTS.host)];
  }

  /** For clients in other containers of the same network: its first alias there, or else its IP address. */
  getNetworkBootstrapServers(): string[] {
    const host = this.#alias ?? this.getIpAddress(this.getNetworkNames()[0]!);
    return [formatAddress({ host, port: CONTAINER_PORTS.siblings })];
  }

  /** Without a trailing slash. */
  getHttpUrl(): string {
    return `http://${this.#mapped(CONTAINER_PORTS.http)}`;
  }

  getAdminToken(): string {
    return this.#adminToken;
  }

  #mapped(port: number): string {
    return formatAddress({ host: this.getHost(), port: this.getMappedPort(port) });
  }
}
