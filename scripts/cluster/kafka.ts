// Runs Apache Kafka in KRaft mode on loopback, as the reference that Quorate is compared with.
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runCommand } from '../tools/command.js';
import type { Tool } from '../tools/index.js';
import { ensureJava } from '../tools/java.js';
import { ensureKafka } from '../tools/kafka.js';
import { freeAddresses, freePort, LOOPBACK, type SecuredScheme } from './ports.js';
import { makeScratchDir, removeDir } from './scratch.js';
import { Server } from './server.js';

// The heap of kafka-server-start.sh and the performance options of kafka-run-class.sh.
const JVM_FLAGS = [
  '-Xmx1G',
  '-Xms1G',
  '-server',
  '-XX:+UseG1GC',
  '-XX:MaxGCPauseMillis=20',
  '-XX:InitiatingHeapOccupancyPercent=35',
  '-XX:+ExplicitGCInvokesConcurrent',
  '-XX:MaxInlineLevel=15',
  '-Djava.awt.headless=true',
];

// Kafka assumes a plaintext controller only while no listener is secured.
const PROTOCOL_MAP = 'CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL';

/** For a JVM whose life is short, or whose speed is not measured. */
export const QUICK_START_FLAGS = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];

export interface KafkaOptions {
  nodeCount: 1 | 3;
  /** Broker properties, over Kafka's defaults. */
  overrides?: Record<string, string>;
  /** Besides the plaintext listener. */
  moreListeners?: readonly SecuredScheme[];
  /** The `broker.rack` of each node. */
  racks?: readonly string[];
  /** Kept after `stop`. By default the data goes to a scratch directory, which is removed. */
  directory?: string;
  /** A program that replaces itself with each JVM. */
  commandPrefix?: readonly string[] | undefined;
  /** In place of those that Kafka's own scripts use. */
  jvmFlags?: readonly string[];
}

export interface KafkaCluster {
  nodes: KafkaNode[];
  /** host:port of every node. */
  addresses: string[];
  /** The same, for one of `moreListeners`. */
  addressesOf(scheme: SecuredScheme): string[];
  stop(): Promise<void>;
}

interface Launch extends Pick<KafkaOptions, 'commandPrefix' | 'jvmFlags'> {
  java: Tool;
}

/** One JVM that is both a broker and a controller. */
export class KafkaNode extends Server {
  readonly #classPath: string;
  readonly #propertiesFile: string;
  readonly #launch: Launch;

  constructor(classPath: string, propertiesFile: string, launch: Launch) {
    super();
    this.#launch = launch;
    this.#classPath = classPath;
    this.#propertiesFile = propertiesFile;
  }

  async format(clusterId: string): Promise<void> {
    const args = ['format', `--cluster-id=${clusterId}`, `--config=${this.#propertiesFile}`];
    const { java } = this.#launch;
    await runCommand(
      java.command,
      [...QUICK_START_FLAGS, '-cp', this.#classPath, 'kafka.tools.StorageTool', ...args],
      java.env,
    );
  }

  ready(): Promise<void> {
    const { child } = this;
    return child.waitUntil('Kafka to start', () => child.lines.some((line) => line.includes('Kafka Server started')));
  }

  protected command() {
    const { java, commandPrefix = [], jvmFlags = JVM_FLAGS } = this.#launch;
    const flags = [...jvmFlags, '-Dlog4j2.level=INFO', '-cp', this.#classPath];
    return {
      commandLine: [...commandPrefix, java.command, ...flags, 'kafka.Kafka', this.#propertiesFile],
      env: java.env,
    };
  }
}

/** Resolves once every node serves clients. */
export async function startKafka(options: KafkaOptions): Promise<KafkaCluster> {
  const cluster = await prepareKafka(options);
  try {
    await Promise.all(cluster.nodes.map((node) => node.restart()));
  } catch (error) {
    await cluster.stop();
    throw error;
  }
  return cluster;
}

/** Formats the nodes' directories, but launches none. */
export async function prepareKafka(options: KafkaOptions): Promise<KafkaCluster> {
  const { nodeCount, overrides } = options;
  const java = await ensureJava();
  const classPath = await ensureKafka();
  const directory = options.directory ?? (await makeScratchDir('kafka'));
  await mkdir(directory, { recursive: true });
  const nextAddress = async () => `${LOOPBACK}:${await freePort()}`;
  const addresses = await Promise.all(Array.from({ length: nodeCount }, nextAddress));
  const controllers = await Promise.all(Array.from({ length: nodeCount }, nextAddress));
  const more = await Promise.all(addresses.map(() => freeAddresses(options.moreListeners)));

  const nodes: KafkaNode[] = [];
  const stop = async () => {
    await Promise.all(nodes.filter((node) => node.isRunning).map((node) => node.kill()));
    if (options.directory === undefined) await removeDir(directory);
  };
  try {
    for (const [nodeId, address] of addresses.entries()) {
      const file = join(directory, `node-${nodeId}.properties`);
      const secured = Array.from(more[nodeId]!, ([scheme, at]) => `${scheme.toUpperCase()}://${at}`);
      const advertised = [`PLAINTEXT://${address}`, ...secured].join();
      await writeProperties(file, {
        'process.roles': 'broker,controller',
        'node.id': nodeId,
        'controller.quorum.voters': controllers.map((controller, id) => `${id}@${controller}`).join(','),
        'controller.listener.names': 'CONTROLLER',
        listeners: `${advertised},CONTROLLER://${controllers[nodeId]}`,
        'advertised.listeners': advertised,
        'listener.security.protocol.map': PROTOCOL_MAP,
        'log.dirs': join(directory, `node-${nodeId}`),
        'offsets.topic.replication.factor': nodeCount,
        'transaction.state.log.replication.factor': nodeCount,
        'transaction.state.log.min.isr': Math.min(2, nodeCount),
        ...(options.racks && { 'broker.rack': options.racks[nodeId] ?? '' }),
        ...overrides,
      });
      nodes.push(new KafkaNode(classPath, file, { ...options, java }));
    }
    const clusterId = randomBytes(16).toString('base64url');
    await Promise.all(nodes.map((node) => node.format(clusterId)));
  } catch (error) {
    await stop();
    throw error;
  }
  return { nodes, addresses, addressesOf: (scheme) => more.flatMap((each) => each.get(scheme) ?? []), stop };
}

export function writeProperties(file: string, properties: Record<string, string | number>): Promise<void> {
  const lines = Object.entries(properties).map(([key, value]) => `${key}=${value}\n`);
  return writeFile(file, lines.join(''));
}
