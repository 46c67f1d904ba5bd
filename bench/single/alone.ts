// One broker of either system with a new data directory, timed from its launch.
import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { call } from '../../compat-tests/chaos/rig/call.js';
import { succeeded } from '../../compat-tests/support/probe.js';
import { produce } from '../../compat-tests/support/requests.js';
import { batchOf } from '../../compat-tests/support/values.js';
import { prepareNode } from '../../scripts/cluster/node.js';
import { freePort } from '../../scripts/cluster/ports.js';
import type { Server } from '../../scripts/cluster/server.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { prepareKafka } from '../../scripts/cluster/kafka.js';
import type { PartContext } from '../part.js';
import { PROMPT_DELETION, type System } from '../systems.js';
import { withChildren } from '../usage.js';

const POLL_MS = 5;
const TOPIC = 'first';

export interface Alone extends System {
  /** From launching the process to the first acknowledged produce, to a topic that had to be created. */
  startMs: number;
}

export async function startAlone(context: PartContext, name: 'quorate' | 'kafka', cores = 1): Promise<Alone> {
  const directory = await mkdtemp(join(context.workDir, `${name}-`));
  let server: Server;
  let address: string;
  if (name === 'quorate') {
    const args = context.options.settings.flatMap((setting) => ['--set', setting]);
    const port = await freePort(cores);
    // Node parses the certificates that this names before it runs any program, which can take longer than its own start.
    const env = { NODE_EXTRA_CA_CERTS: '' };
    const node = await prepareNode({ port, cli: context.cli, dataDir: directory, settings: { cores }, args, env });
    [server, address] = [node, node.address];
  } else {
    const { nodes, addresses } = await prepareKafka({ nodeCount: 1, overrides: PROMPT_DELETION, directory });
    [server, address] = [nodes[0]!, addresses[0]!];
  }
  const launchMs = performance.now();
  server.launch();
  let addresses: string[] | undefined;
  while ((addresses = await produceFirst(address).catch(() => undefined)) === undefined) {
    if (!server.isRunning) throw new Error(`${name} did not start:\n${server.child.tail()}`);
    await sleep(POLL_MS);
  }
  const startMs = performance.now() - launchMs;
  const pids = withChildren(server.pid);
  const stop = () => server.kill().then(() => {});
  return {
    name,
    startMs,
    addresses,
    replicaCount: 1,
    brokerPids: [server.pid],
    pids,
    directory,
    topicSettings: {},
    stop,
  };
}

/** Resolves to the address of every node. */
async function produceFirst(address: string): Promise<string[]> {
  const request = { topics: [{ name: TOPIC }], allowAutoTopicCreation: true };
  const { brokers, topics } = await call(address, (client) => client.send(Metadata, 9, request));
  const addresses = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`]));
  const leader = addresses.get(succeeded(topics[0]!).partitions[0]!.leaderId)!;
  succeeded(await call(leader, (client) => produce(client, { topic: TOPIC, partition: 0 }, batchOf(['first']))));
  return [...addresses.values()];
}
