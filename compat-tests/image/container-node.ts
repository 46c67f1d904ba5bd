import { execFileSync } from 'node:child_process';
import { chown } from 'node:fs/promises';
import { type Exit, freePort, makeScratchDir, type NodeOptions } from '../../scripts/cluster/index.js';
import { BrokerNode } from '../../scripts/cluster/node.js';
import { CONTAINER_PORTS } from '../../src/config/container.js';
import { SCHEMA } from '../../src/config/schema.js';
import { QuorateContainer, type StartedQuorateContainer } from '../../src/testcontainers/index.js';

const IMAGE_UID = 1000;
const METRICS_TOKEN = 'for-scraping';

/** Prints a container's output, and then ends as its process did. */
const FOLLOW = 'docker logs --follow "$0"; status=$(docker wait "$0"); [ $status = 137 ] && kill -9 $$; exit $status';

/** A node whose every run is a new container, with the same mapped ports and the same directory. */
class ContainerNode extends BrokerNode {
  override readonly scrapeHeaders = { authorization: `Bearer ${METRICS_TOKEN}` };
  readonly #recipe: QuorateContainer;
  #container: StartedQuorateContainer | undefined;
  #isFrozen = false;

  constructor(settings: NodeOptions['settings'], dataDir: string, port: number, httpPort: number) {
    super({}, dataDir, port, httpPort, new Map());
    const delay = 'group.initial.rebalance.delay.ms';
    this.#recipe = new QuorateContainer(process.env.BROKER_IMAGE!)
      .withSettings({ [delay]: SCHEMA[delay].fallback, 'metrics.token': METRICS_TOKEN, ...settings })
      .withExposedPorts({ container: CONTAINER_PORTS.host, host: port })
      .withExposedPorts({ container: CONTAINER_PORTS.http, host: httpPort })
      .withBindMounts([{ source: dataDir, target: '/data' }])
      // The tests read the node's files, and remove them.
      .withUser(String(process.getuid!() || IMAGE_UID));
  }

  override get pid(): number {
    throw new Error("a container's process has no id on the host");
  }

  override async restart(): Promise<void> {
    if (this.isRunning) await this.kill();
    await this.#container?.stop();
    this.#container = await this.#recipe.start();
    this.#isFrozen = false;
    this.launch();
    await this.ready();
  }

  override kill(): Promise<Exit> {
    this.#signal('KILL');
    return this.child.exited;
  }

  override terminate(): Promise<Exit> {
    this.thaw();
    this.#signal('TERM');
    return this.child.exited;
  }

  override freeze(): void {
    this.#isFrozen = true;
    this.#signal('STOP');
  }

  override thaw(): void {
    if (this.#isFrozen) this.#signal('CONT');
    this.#isFrozen = false;
  }

  override async stop(): Promise<void> {
    await super.stop();
    await this.#container?.stop();
  }

  protected override command() {
    return { commandLine: ['sh', '-c', FOLLOW, this.#container!.getId()], env: {}, onLine: undefined };
  }

  #signal(name: string): void {
    if (this.isRunning) execFileSync('docker', ['kill', `--signal=${name}`, this.#container!.getId()]);
  }
}

/** As `startNode`, through QuorateContainer. */
export async function startContainerNode({ settings, ...others }: NodeOptions): Promise<BrokerNode> {
  const [unsupported] = Object.keys(others);
  if (unsupported !== undefined) throw new Error(`a node in a container takes no ${unsupported}`);
  const dataDir = await makeScratchDir('container');
  if (process.getuid!() === 0) await chown(dataDir, IMAGE_UID, IMAGE_UID);
  const node = new ContainerNode(settings, dataDir, await freePort(), await freePort());
  await node.restart();
  return node;
}
