import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Admin, type Topic } from '../driver/admin.js';
import { settle } from '../topics.js';
import type { System } from '../systems.js';
import { type Clients, Lane } from './lane.js';
import type { Library } from './libraries.js';
import { Program } from './program.js';

// Over five to a node: with five, librdkafka's thread for that node takes several times the CPU at saturation.
const PARTITION_COUNT = 24;

/**
 * Connects one producer process and one consumer process to a new topic on every system. They last through all of
 * `use`, so that compiling their code and joining a group, which takes 3 s, are paid for once. A failure leaves the
 * topics behind, because the clusters are then replaced.
 */
export async function withLanes<T>(
  library: Library,
  systems: readonly System[],
  workDir: string,
  use: (lanes: Lane[]) => Promise<T>,
): Promise<T> {
  const targets: { system: System; topic: Topic }[] = [];
  for (const system of systems) {
    const name = `clients-${library.name}-${system.name}`;
    const topic = await new Admin(system.addresses).createTopic(name, PARTITION_COUNT, system.topicSettings);
    targets.push({ system, topic });
  }
  const topics = targets.map(({ system, topic }) => ({
    name: topic.name,
    bootstrapServers: system.addresses.join(','),
    progressFile: join(workDir, `${topic.name}.progress`),
  }));
  for (const { progressFile } of topics) await writeFile(progressFile, Buffer.alloc(8));
  const clients: Clients = {
    producer: new Program(library, 'producer', topics),
    consumer: new Program(library, 'consumer', topics),
  };
  const programs = [clients.producer, clients.consumer];
  let result: T;
  try {
    await Promise.all(programs.map((program) => program.connect()));
    const lanes = targets.map(({ system, topic }) => new Lane(system, topic, clients));
    result = await use(lanes);
    // A double could have arrived after a lane's last run was verified.
    for (const lane of lanes) await lane.verify();
    await Promise.all(programs.map((program) => program.close()));
  } finally {
    for (const program of programs) program.kill();
  }
  // Two systems may share a cluster, which settles only when both topics are gone.
  for (const { system, topic } of targets) await new Admin(system.addresses).deleteTopics([topic.name]);
  await Promise.all(systems.map((system) => settle(system)));
  return result;
}
