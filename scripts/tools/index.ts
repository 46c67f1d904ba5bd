// The outside programs that tests and benchmarks run. Each is taken from PATH, or else downloaded into .tools/.
import { readdir } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { findOnPath, runCommand } from './command.js';
import { ensureDebianPackage, libraryDirs } from './debian.js';
import { ensureFolder } from './folder.js';

export interface Tool {
  command: string;
  /** Variables to add to the caller's own environment. */
  env: Record<string, string>;
}

export async function ensureEtcd(): Promise<Tool> {
  const command = findOnPath('etcd') ?? join(await ensureDebianPackage('etcd-server', 'etcd'), 'usr/bin/etcd');
  // etcd 3.4 refuses to start on Arm without this.
  return { command, env: process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {} };
}

export async function ensureKcat(): Promise<Tool> {
  const installed = findOnPath('kcat');
  if (installed !== undefined) return { command: installed, env: {} };
  const root = await ensureDebianPackage('kcat', 'kcat');
  return { command: join(root, 'usr/bin/kcat'), env: { LD_LIBRARY_PATH: (await libraryDirs(root)).join(delimiter) } };
}

/** The path of one of the two programs. */
export async function ensurePrometheus(program: 'prometheus' | 'promtool'): Promise<string> {
  return findOnPath(program) ?? join(await ensureDebianPackage('prometheus', program), 'usr/bin', program);
}

/** A Python that can `import confluent_kafka`, whose wheel carries the newest librdkafka. */
export function ensureLibrdkafkaPython(): Promise<Tool> {
  return ensurePythonPackages('confluent-kafka', ['confluent-kafka']);
}

/** A Python that can import these. Only wheels are taken, so nothing that was downloaded is built. */
export async function ensurePythonPackages(name: string, packages: readonly string[]): Promise<Tool> {
  if (findOnPath('python3') === undefined) {
    throw new Error(`python3 was not found. It runs ${name}: install it, and run this again.`);
  }
  // python3 may be a version manager's wrapper script, which is slow and would stand between us and the process.
  const script = 'import sys; print(sys.implementation.cache_tag); print(sys.executable)';
  const [versionTag = '', command = ''] = (await runCommand('python3', ['-c', script])).split('\n');
  const folder = await ensureFolder(`${name}-${versionTag}-${process.arch}`, async (target) => {
    const options = ['--quiet', '--disable-pip-version-check', '--only-binary', ':all:', '--target', target];
    await runCommand(command, [...(await pipArguments(command)), 'install', ...options, ...packages]);
  });
  return { command, env: { PYTHONPATH: folder, PYTHONDONTWRITEBYTECODE: '1' } };
}

/** Debian's Python comes without pip, but pip can run straight from its wheel. */
async function pipArguments(python: string): Promise<string[]> {
  const script = 'import importlib.util; print(importlib.util.find_spec("pip") is not None)';
  if ((await runCommand(python, ['-c', script])).trim() === 'True') return ['-m', 'pip'];
  const wheelsDir = join(await ensureDebianPackage('python3-pip-whl', 'pip'), 'usr/share/python-wheels');
  const wheel = (await readdir(wheelsDir)).find((name) => name.startsWith('pip-'));
  if (wheel === undefined) throw new Error(`python3-pip-whl left no pip wheel in ${wheelsDir}`);
  return [join(wheelsDir, wheel, 'pip')];
}
