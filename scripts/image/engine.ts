// A Docker engine in namespaces of its own. It reaches neither the host's network nor another engine, keeps its state
// in memory, and ends, with every container, when the program that started it does.
import { existsSync } from 'node:fs';
import { mkdir, symlink } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { Child } from '../cluster/index.js';
import { findOnPath, runCommand } from '../tools/command.js';
import { ensureDebianPackage, libraryDirs } from '../tools/debian.js';

/** The machine is at fault, not the image. */
export class NoEngineError extends Error {}

export const ENGINE_DIR = '/run/quorate-engine';

const UNSHARE = ['--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
/** Where an engine looks for another's sockets and settings, or writes whatever its flags say. */
const HIDDEN_DIRS = ['/run', '/etc/docker', '/opt/containerd'];

async function orNoEngine<T>(what: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    throw new NoEngineError(`${what}: ${String(cause)}`, { cause });
  }
}

/** Resolves to the directory that Debian's packages were unpacked in, or to undefined if the system has the programs. */
export async function ensureEngineTools(): Promise<string | undefined> {
  if (['dockerd', 'docker', 'ip'].every(findOnPath)) return undefined;
  const companions = ['containerd', 'runc', 'iptables', 'iproute2'];
  return orNoEngine('its programs cannot be had', ensureDebianPackage('docker.io', 'dockerd', companions));
}

/** Resolves to the start of a command line that runs the rest where `startEngine` can be called. */
export async function inNamespaces(): Promise<string[]> {
  if (process.platform !== 'linux') throw new NoEngineError('it needs Linux');
  if (process.geteuid?.() !== 0) throw new NoEngineError('it needs root');
  await orNoEngine('it needs namespaces', runCommand('unshare', [...UNSHARE, 'true']));
  await ensureEngineTools();
  // The shell stays as process 1, to reap orphans.
  return ['unshare', ...UNSHARE, 'sh', '-c', '"$@"; exit $?', 'sh'];
}

/** From then on `docker` and testcontainers use this engine, in this process and its children. */
export async function startEngine(toolsRoot: string | undefined): Promise<void> {
  if (process.ppid !== 1) throw new Error('the engine must be started in namespaces of its own');
  await orNoEngine('it did not start', start(toolsRoot));
}

async function start(toolsRoot: string | undefined): Promise<void> {
  for (const directory of HIDDEN_DIRS) {
    await mkdir(directory, { recursive: true });
    await runCommand('mount', ['-t', 'tmpfs', '-o', 'mode=755', 'tmpfs', directory]);
  }
  await mkdir(join(ENGINE_DIR, 'bin'), { recursive: true });
  for (const name of Object.keys(process.env)) {
    if (/^(DOCKER|TESTCONTAINERS)_/.test(name)) delete process.env[name];
  }
  Object.assign(process.env, {
    DOCKER_HOST: `unix://${ENGINE_DIR}/docker.sock`,
    DOCKER_CONFIG: join(ENGINE_DIR, 'client'),
    // Its image would have to be pulled.
    TESTCONTAINERS_RYUK_DISABLED: 'true',
  });
  const env = toolsRoot === undefined ? {} : await useUnpacked(toolsRoot);
  await runCommand('ip', ['link', 'set', 'lo', 'up'], env);
  const flags = [`--host=${process.env.DOCKER_HOST}`, `--data-root=${ENGINE_DIR}/data`, '--iptables=false'];
  const engine = new Child(['dockerd', ...flags], { env });
  await engine.waitUntil('dockerd to answer', async () => Boolean(await runCommand('docker', ['version'])));
}

/** Puts the programs on PATH, and resolves to the further variables that they need. */
async function useUnpacked(root: string): Promise<Record<string, string>> {
  // Installing the package would have made this link. Containers need it to resolve each other's names.
  await symlink(join(root, 'usr/sbin/xtables-nft-multi'), join(ENGINE_DIR, 'bin/iptables'));
  const programDirs = ['usr/bin', 'usr/sbin', 'bin', 'sbin'].map((name) => join(root, name));
  process.env.PATH = [join(ENGINE_DIR, 'bin'), ...programDirs, process.env.PATH].join(delimiter);
  const libraries = await libraryDirs(root);
  const extensions = libraries.map((directory) => join(directory, 'xtables')).filter((path) => existsSync(path));
  return { LD_LIBRARY_PATH: libraries.join(delimiter), XTABLES_LIBDIR: extensions.join(delimiter) };
}
