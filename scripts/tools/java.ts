// Java and Maven, from PATH or else from Debian's packages.
import { existsSync } from 'node:fs';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { findOnPath, runCommand } from './command.js';
import { ensureDebianPackage, libraryDirs } from './debian.js';
import { ensureFolder } from './folder.js';
import type { Tool } from './index.js';

/** What Kafka's broker needs. */
const JAVA_RELEASE_MIN = 17;
/** No one release is in every current Debian and Ubuntu. */
const PACKAGED_RELEASES = [17, 21];
const SYSTEM_CERTIFICATES = '/etc/ssl/certs/ca-certificates.crt';

/** A `java` that has the compiler too, so that it can run a program from its source file. */
export async function ensureJava(): Promise<Tool> {
  const installed = findOnPath('java');
  if (installed !== undefined && (await compilerRelease(installed)) >= JAVA_RELEASE_MIN)
    return { command: installed, env: {} };

  const failures: unknown[] = [];
  for (const release of PACKAGED_RELEASES) {
    try {
      return await unpackJava(release);
    } catch (error) {
      failures.push(error);
    }
  }
  throw new Error(`A JDK of release ${JAVA_RELEASE_MIN} or later is needed.\n${failures.map(String).join('\n')}`);
}

/** Uses the user's own Maven settings, and so their mirror. */
export async function ensureMaven(): Promise<Tool> {
  const java = await ensureJava();
  const command = findOnPath('mvn') ?? join(await ensureDebianPackage('maven', 'mvn'), 'usr/share/maven/bin/mvn');
  if (java.env.JAVA_HOME === undefined) return { command, env: {} };
  const options = `-Djavax.net.ssl.trustStore=${await ensureTrustStore(java)} ${process.env.MAVEN_OPTS ?? ''}`;
  return { command, env: { ...java.env, MAVEN_OPTS: options } };
}

async function compilerRelease(java: string): Promise<number> {
  const modules = await runCommand(java, ['--list-modules']).catch(() => '');
  return Number(/^jdk\.compiler@(\d+)/m.exec(modules)?.[1] ?? 0);
}

async function unpackJava(release: number): Promise<Tool> {
  const [jdk, jre] = [`openjdk-${release}-jdk-headless`, `openjdk-${release}-jre-headless`];
  const root = await ensureDebianPackage(jdk, 'java', [jre]);
  const homes = join(root, 'usr/lib/jvm');
  const name = (await readdir(homes)).find((found) => found.startsWith(`java-${release}-openjdk`));
  if (name === undefined) throw new Error(`${jdk} left no JDK in ${homes}`);
  const env = { JAVA_HOME: join(homes, name), LD_LIBRARY_PATH: (await libraryDirs(root)).join(delimiter) };
  return { command: join(env.JAVA_HOME, 'bin/java'), env };
}

/** Debian makes Java's list of trusted certificates on installation, so an unpacked JDK has none. */
async function ensureTrustStore(java: Tool): Promise<string> {
  const folder = await ensureFolder('java-trust', async (directory) => {
    const certificates = join(directory, 'certificates.pem');
    const text = existsSync(SYSTEM_CERTIFICATES) ? await readFile(SYSTEM_CERTIFICATES) : rootCertificates.join('\n');
    await writeFile(certificates, text);
    const program = fileURLToPath(new URL('MakeTrustStore.java', import.meta.url));
    await runCommand(java.command, [program, certificates, join(directory, 'trusted.jks')], java.env);
  });
  return join(folder, 'trusted.jks');
}
