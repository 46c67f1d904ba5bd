// Unpacks Debian packages into .tools/. It needs no root and leaves the system's own apt state alone.
import { existsSync, lstatSync } from 'node:fs';
import { mkdir, readdir, readlink, rm, symlink, writeFile } from 'node:fs/promises';
import { join, relative, resolve } from 'node:path';
import { findOnPath, runCommand } from './command.js';
import { ensureFolder } from './folder.js';

/** Resolves to a directory laid out like `/`, holding the packages and whatever they need that the system lacks. */
export function ensureDebianPackage(
  packageName: string,
  program: string,
  companions: readonly string[] = [],
): Promise<string> {
  return ensureFolder(`${packageName}-${process.arch}`, async (root) => {
    if (findOnPath('apt-get') === undefined || findOnPath('dpkg') === undefined) {
      throw new Error(
        `${program} was not found, and this system has no apt to download it with. ` +
          `Install ${program} with your package manager, put it on PATH, and run this again.`,
      );
    }
    const aptDir = join(root, 'apt');
    for (const archive of await download([packageName, ...companions], aptDir))
      await runCommand('dpkg', ['-x', archive, root]);
    await rm(aptDir, { recursive: true });
    await repairLinks(root);
  });
}

/** Packages link to one another's files as if installed. Each link is pointed to our copy, or else to the system's. */
async function repairLinks(root: string, directory = '/'): Promise<void> {
  for (const entry of await readdir(join(root, directory), { withFileTypes: true })) {
    if (entry.isDirectory()) await repairLinks(root, join(directory, entry.name));
    if (!entry.isSymbolicLink()) continue;
    const link = join(root, directory, entry.name);
    const target = resolve(directory, await readlink(link));
    const isOurs = lstatSync(join(root, target), { throwIfNoEntry: false }) !== undefined;
    await rm(link);
    await symlink(isOurs ? relative(directory, target) || '.' : target, link);
  }
}

/** The directories under `root` that hold its shared libraries, such as usr/lib/aarch64-linux-gnu. */
export async function libraryDirs(root: string): Promise<string[]> {
  const found: string[] = [];
  for (const parent of [join(root, 'usr/lib'), join(root, 'lib')].filter((path) => existsSync(path))) {
    const names = await readdir(parent);
    found.push(...names.filter((name) => name.includes('-linux-')).map((name) => join(parent, name)));
  }
  return found;
}

async function download(packageNames: readonly string[], aptDir: string): Promise<string[]> {
  const archivesDir = join(aptDir, 'archives');
  await mkdir(join(aptDir, 'lists/partial'), { recursive: true });
  await mkdir(join(archivesDir, 'partial'), { recursive: true });
  const configFile = join(aptDir, 'apt.conf');
  await writeFile(configFile, privateAptConfig(aptDir));
  const apt = (...args: string[]) => runCommand('apt-get', ['-c', configFile, '-q', '-y', ...args]);

  // One broken third-party source fails the whole update, though the lists that we need may have arrived.
  const updateFailure = await apt('update').then(() => '', String);
  try {
    await apt('install', '--download-only', '--reinstall', '--no-install-recommends', ...packageNames);
  } catch (error) {
    throw new Error(`apt could not download ${packageNames.join(', ')}.\n${String(error)}\n${updateFailure}`, {
      cause: error,
    });
  }
  const names = await readdir(archivesDir);
  return names.filter((name) => name.endsWith('.deb')).map((name) => join(archivesDir, name));
}

/** The system's sources and proxy apply; its lists, cache, locks and hooks do not. */
function privateAptConfig(aptDir: string): string {
  return `
    Dir::State::lists "${aptDir}/lists";
    Dir::State::extended_states "${aptDir}/extended_states";
    Dir::Cache "${aptDir}";
    Dir::Cache::archives "${aptDir}/archives";
    Debug::NoLocking "true";
    Acquire::Languages "none";
    Acquire::Retries "3";
    #clear APT::Update::Pre-Invoke;
    #clear APT::Update::Post-Invoke;
    #clear APT::Update::Post-Invoke-Success;
  `;
}
