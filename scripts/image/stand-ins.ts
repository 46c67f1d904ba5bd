// The private engine can pull nothing, so the Dockerfile's base images are made from this machine's own programs.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, copyFile, mkdir, readFile, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { findOnPath, runCommand } from '../tools/command.js';
import { ensureFolder, PROJECT_DIR } from '../tools/folder.js';
import { ENGINE_DIR } from './engine.js';

/** What the Dockerfile and QuorateContainer use of a Debian image. */
const UTILITIES = ['cat', 'chmod', 'chown', 'find', 'ln', 'mkdir', 'mv', 'sleep'];
/** Parts of glibc that only addons, or the lookup of a name, load. */
const LATE_LIBRARIES = ['libdl.so.2', 'libpthread.so.0', 'librt.so.1', 'libnss_dns.so.2', 'libnss_files.so.2'];

/** Resolves to an npm cache from which `npm ci` needs no network. */
export async function ensureNpmCache(): Promise<string> {
  const digest = createHash('sha256').update(await readFile(join(PROJECT_DIR, 'package-lock.json')));
  const folder = await ensureFolder(`npm-cache-${digest.digest('hex').slice(0, 8)}-${process.arch}`, async (draft) => {
    for (const name of ['package.json', 'package-lock.json'])
      await copyFile(join(PROJECT_DIR, name), join(draft, name));
    const flags = [`--prefix=${draft}`, `--cache=${draft}/cache`, '--ignore-scripts', '--no-audit', '--no-fund'];
    await runCommand('npm', ['ci', ...flags]);
    await rm(join(draft, 'node_modules'), { recursive: true });
  });
  return join(folder, 'cache');
}

/** Resolves to the Dockerfile's build arguments. */
export async function importNodeImages(): Promise<{ BASE_IMAGE: string; BUILD_IMAGE: string }> {
  const root = join(ENGINE_DIR, 'stand-in');
  await addProgram(root, process.execPath, '/usr/local/bin/node');
  for (const path of ['/bin/sh', '/usr/bin/env']) await addProgram(root, path);
  for (const name of UTILITIES) await addProgram(root, findOnPath(name) ?? name, `/usr/bin/${name}`);
  for (const name of ['etc', 'root', 'tmp', 'usr/local/lib']) await mkdir(join(root, name));
  await chmod(join(root, 'tmp'), 0o1777);
  await writeFile(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n');
  const BASE_IMAGE = await importImage(root, 'quorate-stand-in:node');

  const npmCli = await realpath(process.env.npm_execpath ?? findOnPath('npm') ?? 'npm');
  await runCommand('cp', ['-RL', join(npmCli, '../..'), join(root, 'usr/local/lib/npm')]);
  await symlink('../lib/npm/bin/npm-cli.js', join(root, 'usr/local/bin/npm'));
  await runCommand('cp', ['-R', await ensureNpmCache(), join(root, 'root/.npm')]);
  // The cache's keys are the addresses that it was filled from.
  const registry = await runCommand('npm', ['config', 'get', 'registry']);
  await writeFile(join(root, 'root/.npmrc'), `offline=true\nregistry=${registry}`);
  const BUILD_IMAGE = await importImage(root, 'quorate-stand-in:npm');
  await rm(root, { recursive: true });
  return { BASE_IMAGE, BUILD_IMAGE };
}

/** Copies a program, and the shared libraries that it loads. */
async function addProgram(root: string, source: string, target = source): Promise<void> {
  const libraries: string[] = (await runCommand('ldd', [source])).match(/\/\S+(?= \(0x)/g) ?? [];
  const libc = libraries.find((path) => basename(path) === 'libc.so.6') ?? '';
  libraries.push(...LATE_LIBRARIES.map((name) => join(dirname(libc), name)).filter((path) => existsSync(path)));
  for (const [from, to] of [[source, target] as const, ...libraries.map((path) => [path, path] as const)]) {
    await mkdir(dirname(join(root, to)), { recursive: true });
    await copyFile(from, join(root, to));
  }
}

async function importImage(root: string, name: string): Promise<string> {
  await runCommand('sh', ['-c', 'tar -C "$0" -c . | docker import - "$1"', root, name]);
  return name;
}
