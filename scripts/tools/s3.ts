// A real S3-compatible server: SeaweedFS where conda-forge has it for this machine, and otherwise moto.
import { existsSync } from 'node:fs';
import { copyFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { findOnPath, runCommand } from './command.js';
import { ensureFolder, TOOLS_DIR } from './folder.js';
import { ensurePythonPackages, type Tool } from './index.js';

/** 4.18 takes its own first volume for a sign of a failover, and then refuses writes until it has run for 15 s. */
const SEAWEED_VERSION = '4.09';

export interface S3Tool extends Tool {
  kind: 'seaweedfs' | 'moto';
}

/** `S3_SERVER=moto` or `S3_SERVER=seaweedfs` insists on one. */
export async function ensureS3Server(): Promise<S3Tool> {
  const wanted = process.env.S3_SERVER;
  if (wanted !== 'moto') {
    try {
      return { kind: 'seaweedfs', command: await ensureSeaweed(), env: {} };
    } catch (error) {
      if (wanted === 'seaweedfs') throw error;
    }
  }
  // Without the extra "server", which brings what every other AWS service needs.
  return { kind: 'moto', ...(await ensurePythonPackages('moto', ['moto[s3]', 'flask', 'flask-cors'])) };
}

async function ensureSeaweed(): Promise<string> {
  const name = `seaweedfs-${SEAWEED_VERSION}-${process.arch}`;
  const micromamba = findOnPath('micromamba');
  if (micromamba === undefined && !existsSync(join(TOOLS_DIR, name))) throw new Error('micromamba was not found');
  const folder = await ensureFolder(name, async (target) => {
    const prefix = join(target, 'environment');
    const options = ['--yes', '--quiet', '--override-channels', '--channel', 'conda-forge', '--prefix', prefix];
    await runCommand(micromamba!, ['create', ...options, `seaweedfs=${SEAWEED_VERSION}`], {
      MAMBA_ROOT_PREFIX: join(target, 'root'),
    });
    // An environment cannot be renamed, and the program needs nothing of it.
    await copyFile(join(prefix, 'bin/weed'), join(target, 'weed'));
    for (const unneeded of ['environment', 'root']) await rm(join(target, unneeded), { recursive: true, force: true });
    await runCommand(join(target, 'weed'), ['version']);
  });
  return join(folder, 'weed');
}
