// A broker tells clients where to connect, but Docker picks the host's port only as the container starts. So the
// container waits to be told. That is done by a wait strategy, because those also run after a restart and on reuse.
import { setTimeout as sleep } from 'node:timers/promises';
import { type BoundPorts, getContainerRuntimeClient, type WaitStrategy } from 'testcontainers';
import { formatAddress } from '../config/address.js';
import { CONTAINER_PORTS } from '../config/container.js';

type Container = Parameters<WaitStrategy['waitUntilReady']>[0];

/** Writable for any user, also under a read-only root, and empty after each start, so never out of date. */
const ADDRESS_FILE = '/dev/shm/quorate-addresses';
const STARTUP_MS_DEFAULT = 60_000;
const POLL_MS = 25;
const PROBE_MS_MAX = 2000;

export const WAITING_ENTRYPOINT = [
  'sh',
  '-c',
  `until [ -s ${ADDRESS_FILE} ]; do sleep 0.02; done; ` +
    `QUORATE_ADVERTISED_LISTENERS=$(cat ${ADDRESS_FILE}) exec quorate "$@"`,
  'sh',
];

export class AddressHandover implements WaitStrategy {
  private timeoutMs: number | undefined;

  constructor(
    private readonly alias: string | undefined,
    private readonly next: WaitStrategy | undefined,
  ) {}

  async waitUntilReady(container: Container, ports: BoundPorts, startTime?: Date): Promise<void> {
    const client = await getContainerRuntimeClient();
    const { host } = client.info.containerRuntime;
    const mapped = (port: number): string => formatAddress({ host, port: ports.getBinding(port) });

    // Without an alias, the image finds its own address for other containers.
    const addresses = [mapped(CONTAINER_PORTS.host)];
    if (this.alias !== undefined) addresses.push(formatAddress({ host: this.alias, port: CONTAINER_PORTS.siblings }));
    // The exit code says nothing: a broker that refuses its settings can end the container under this command.
    await client.container.exec(container, ['sh', '-c', `echo "$0" > ${ADDRESS_FILE}`, addresses.join()]);

    const deadlineMs = Date.now() + this.getStartupTimeout();
    while (!(await answers(`http://${mapped(CONTAINER_PORTS.http)}/readyz`))) {
      const { State: state } = await container.inspect();
      if (!state.Running) throw await failure(container, `exited with status ${state.ExitCode}`);
      if (Date.now() > deadlineMs) throw await failure(container, `was not ready in ${this.getStartupTimeout()} ms`);
      await sleep(POLL_MS);
    }
    await this.next?.waitUntilReady(container, ports, startTime);
  }

  withStartupTimeout(timeoutMs: number): this {
    this.timeoutMs = timeoutMs;
    if (this.next?.isStartupTimeoutSet() === false) this.next.withStartupTimeout(timeoutMs);
    return this;
  }

  isStartupTimeoutSet(): boolean {
    return this.timeoutMs !== undefined;
  }

  getStartupTimeout(): number {
    return this.timeoutMs ?? STARTUP_MS_DEFAULT;
  }
}

async function answers(url: string): Promise<boolean> {
  try {
    return (await fetch(url, { method: 'HEAD', signal: AbortSignal.timeout(PROBE_MS_MAX) })).ok;
  } catch {
    return false;
  }
}

const LOG_HEADER_BYTES = 8;

/** Testcontainers removes a container that failed to start, and its log with it. */
async function failure(container: Container, what: string): Promise<Error> {
  let log = '';
  let frames = await container.logs({ stdout: true, stderr: true, tail: 20 });
  while (frames.length >= LOG_HEADER_BYTES) {
    const end = LOG_HEADER_BYTES + frames.readUInt32BE(4);
    log += frames.toString('utf8', LOG_HEADER_BYTES, end);
    frames = frames.subarray(end);
  }
  return new Error(`the Quorate container ${what}:\n${log}`);
}
