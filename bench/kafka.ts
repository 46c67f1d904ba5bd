// Obtains Apache Kafka and runs it in KRaft mode on loopback, as the reference that Quorate is compared with.
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { freePort, LOOPBACK } from '../scripts/cluster/ports.js';
import { makeScratchDir, removeDir } from '../scripts/cluster/scratch.js';
import { Server } from '../scripts/cluster/server.js';
import { runCommand } from '../scripts/tools/command.js';
import { ensureFolder } from '../scripts/tools/folder.js';

export const KAFKA_VERSION = '4.4.0';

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

export interface KafkaOptions {
  nodeCount: 1 | 3;
  /** Broker properties, over Kafka's defaults. */
  overrides?: Record<string, string>;
  /** Kept after `stop`. By default the data goes to a scratch directory, which is removed. */
  directory?: string;
  /** A program that replaces itself with each JVM. */
  commandPrefix?: readonly string[] | undefined;
}

export interface KafkaCluster {
  nodes: KafkaNode[];
  /** host:port of every node. */
  addresses: string[];
  stop(): Promise<void>;
}

/** Returns a class path with the broker, the Java client and the command-line tools. */
export async function ensureKafka(): Promise<string> {
  const folder = await ensureFolder(`kafka-${KAFKA_VERSION}`, async (directory) => {
    await runCommand('mvn', [
      '--batch-mode',
      '--quiet',
      `--file=${fileURLToPath(new URL('kafka.pom.xml', import.meta.url))}`,
      `-Dkafka.version=${KAFKA_VERSION}`,
      '-DincludeScope=runtime',
      `-DoutputDirectory=${directory}`,
      'dependency:copy-dependencies',
    ]);
  });
  return join(folder, '*');
}

/** One JVM that is both a broker and a controller. */
export class KafkaNode extends Server {
  readonly #classPath: string;
  readonly #propertiesFile: string;
  readonly #commandPrefix: readonly string[];

  constructor(classPath: string, propertiesFile: string, commandPrefix: readonly string[] = []) {
    super();
    this.#commandPrefix = commandPrefix;
    this.#classPath = classPath;
    this.#propertiesFile = propertiesFile;
  }

  async format(clusterId: string): Promise<void> {
    const args = ['format', `--cluster-id=${clusterId}`, `--config=${this.#propertiesFile}`];
    await runCommand('java', ['-cp', this.#classPath, 'kafka.tools.StorageTool', ...args]);
  }

  ready(): Promise<void> {
    const { child } = this;
    return child.waitUntil('Kafka to start', () => child.lines.some((line) => line.includes('Kafka Server started')));
  }

  protected command() {
    const flags = [...JVM_FLAGS, '-Dlog4j2.level=INFO', '-cp', this.#classPath];
    return { commandLine: [...this.#commandPrefix, 'java', ...flags, 'kafka.Kafka', this.#propertiesFile] };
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
  const classPath = await ensureKafka();
  const directory = options.directory ?? (await makeScratchDir('kafka'));
  await mkdir(directory, { recursive: true });
  const nextAddress = async () => `${LOOPBACK}:${await freePort()}`;
  const addresses = await Promise.all(Array.from({ length: nodeCount }, nextAddress));
  const controllers = await Promise.all(Array.from({ length: nodeCount }, nextAddress));

  const nodes: KafkaNode[] = [];
  const stop = async () => {
    await Promise.all(nodes.filter((node) => node.isRunning).map((node) => node.kill()));
    if (options.directory === undefined) await removeDir(directory);
  };
  try {
    for (const [nodeId, address] of addresses.entries()) {
      const file = join(directory, `node-${nodeId}.properties`);
      await writeProperties(file, {
        'process.roles': 'broker,controller',
        'node.id': nodeId,
        'controller.quorum.voters': controllers.map((controller, id) => `${id}@${controller}`).join(','),
        'controller.listener.names': 'CONTROLLER',
        listeners: `PLAINTEXT://${address},CONTROLLER://${controllers[nodeId]}`,
        'advertised.listeners': `PLAINTEXT://${address}`,
        'log.dirs': join(directory, `node-${nodeId}`),
        'offsets.topic.replication.factor': nodeCount,
        'transaction.state.log.replication.factor': nodeCount,
        'transaction.state.log.min.isr': Math.min(2, nodeCount),
        ...overrides,
      });
      nodes.push(new KafkaNode(classPath, file, options.commandPrefix));
    }
    const clusterId = randomBytes(16).toString('base64url');
    await Promise.all(nodes.map((node) => node.format(clusterId)));
  } catch (error) {
    await stop();
    throw error;
  }
  return { nodes, addresses, stop };
}

function writeProperties(file: string, properties: Record<string, string | number>): Promise<void> {
  const lines = Object.entries(properties).map(([key, value]) => `${key}=${value}\n`);
  return writeFile(file, lines.join(''));
}
