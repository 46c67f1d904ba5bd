// Apache Kafka's jars: the broker, the Java client, the command-line tools, Streams and Connect.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { runCommand } from './command.js';
import { ensureFolder } from './folder.js';
import { ensureMaven } from './java.js';

export const KAFKA_VERSION = '4.4.0';

const POM_FILE = fileURLToPath(new URL('kafka.pom.xml', import.meta.url));

/** Resolves to the folder of jars. Its name follows the pom, so that a new dependency is downloaded. */
export async function ensureKafkaJars(): Promise<string> {
  const digest = createHash('sha256').update(await readFile(POM_FILE));
  return ensureFolder(`kafka-${KAFKA_VERSION}-${digest.digest('hex').slice(0, 8)}`, async (directory) => {
    const maven = await ensureMaven();
    const args = ['--batch-mode', '--quiet', `--file=${POM_FILE}`, `-Dkafka.version=${KAFKA_VERSION}`];
    args.push('-DincludeScope=runtime', `-DoutputDirectory=${directory}`, 'dependency:copy-dependencies');
    await runCommand(maven.command, args, maven.env);
  });
}

/** Resolves to a class path with all of them. */
export async function ensureKafka(): Promise<string> {
  return join(await ensureKafkaJars(), '*');
}
