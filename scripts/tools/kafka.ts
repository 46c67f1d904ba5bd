// Apache Kafka's jars: the broker, the Java client, the command-line tools, Streams and Connect.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { runCommand } from './command.js';
import { ensureFolder } from './folder.js';
import { ensureMaven } from './java.js';

export const KAFKA_VERSION = '4.4.0';

/** The newest release whose file and mirror connectors Maven offers. They do not load in a worker of 4.4. */
const CONNECT_VERSION = '4.3.1';

/** The jars of `NAME.pom.xml`. Their folder's name follows the pom, so that a new dependency is downloaded. */
async function ensureJars(name: string, version: string): Promise<string> {
  const pomFile = fileURLToPath(new URL(`${name}.pom.xml`, import.meta.url));
  const digest = createHash('sha256').update(await readFile(pomFile));
  return ensureFolder(`${name}-${version}-${digest.digest('hex').slice(0, 8)}`, async (directory) => {
    const maven = await ensureMaven();
    const args = ['--batch-mode', '--quiet', `--file=${pomFile}`, `-Dkafka.version=${version}`];
    args.push('-DincludeScope=runtime', `-DoutputDirectory=${directory}`, 'dependency:copy-dependencies');
    await runCommand(maven.command, args, maven.env);
  });
}

/** Resolves to the folder of jars. */
function ensureKafkaJars(): Promise<string> {
  return ensureJars('kafka', KAFKA_VERSION);
}

/** Resolves to a class path with all of them. */
export async function ensureKafka(): Promise<string> {
  return join(await ensureKafkaJars(), '*');
}

/** Resolves to the class path of a Connect worker that has the file connectors. */
export async function ensureConnect(): Promise<string> {
  return join(await ensureJars('connect', CONNECT_VERSION), '*');
}

/** Resolves to the class path of MirrorMaker 2. */
export async function ensureMirrorMaker(): Promise<string> {
  return join(await ensureJars('mirror-maker', CONNECT_VERSION), '*');
}
