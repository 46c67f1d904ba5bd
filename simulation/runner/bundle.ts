// Bundles the simulation with the broker, changing the broker's source text on the way and never on disk.
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build, type Plugin } from 'esbuild';

const PROJECT_DIR = join(import.meta.dirname, '../..');

export interface Substitution {
  /** From the project's root. */
  readonly path: string;
  /** Must occur exactly once. */
  readonly from: string | RegExp;
  readonly to: string;
}

function shrink(path: string, name: string, value: number): Substitution {
  return { path, from: new RegExp(`(?<=\\b${name}(?: =|:) )\\d[^;,]*`), to: String(value) };
}

/** Limits that no setting reaches, lowered so that a run of a few kilobytes and seconds meets them. */
const SMALL_WORLD: readonly Substitution[] = [
  shrink('src/replication/pusher.ts', 'FRAME_BYTES', 6000),
  shrink('wire/loans.ts', 'LOAN_BYTES_MIN', 700),
  shrink('src/replication/borrowing.ts', 'LEND_BYTES', 3000),
  shrink('src/storage/block-reader.ts', 'READ_BYTES_MAX', 16_384),
  shrink('src/storage/repair.ts', 'COPY_BYTES', 8192),
  shrink('src/storage/reclaimer.ts', 'ENCODED_BYTES_PER_TURN', 600),
  shrink('src/storage/extent.ts', 'EXTENT_BYTES_MAX', 20_000),
  shrink('src/storage/mover.ts', 'STEP_BYTES', 20_000),
  shrink('src/storage/disk-space.ts', 'BALLAST_DELAY_MS', 1500),
  shrink('src/kafka/connection.ts', 'BACKLOG_BYTES_MAX', 2000),
  shrink('src/control/store/embedded-files.ts', 'WRITE_BUFFER_BYTES', 8192),
  shrink('src/control/store/embedded-files.ts', 'LOG_BYTES_BEFORE_SNAPSHOT_MIN', 32_768),
  shrink('src/coordinator/runtime-limits.ts', 'sliceBytes', 300),
  shrink('src/storage/compaction/pass.ts', 'SLICE_BYTES', 3000),
  shrink('src/storage/compaction/survey.ts', 'RECORDS_PER_STEP', 2),
  shrink('src/storage/compaction/survivors.ts', 'SEARCH_BYTES', 200),
  shrink('src/partition/aborted-index.ts', 'ABORTS_PER_PAGE', 2),
  shrink('src/coordinator/transactions/rules.ts', 'PRODUCER_EPOCH_MAX', 6),
  // Internal partitions then roll as soon as any other.
  { path: 'src/service/topics.ts', from: "'segment.bytes': '4194304',", to: '' },
];

export interface Bundle {
  readonly workerPath: string;
  remove(): void;
}

export async function bundleSimulation(extra: readonly Substitution[] = []): Promise<Bundle> {
  // Inside the project, where the bundle finds the installed packages.
  mkdirSync(join(PROJECT_DIR, '.tools'), { recursive: true });
  const directory = mkdtempSync(join(PROJECT_DIR, '.tools/simulation-'));
  const remove = (): void => rmSync(directory, { recursive: true, force: true });
  const workerPath = join(directory, 'worker.js');
  try {
    await build({
      entryPoints: [join(import.meta.dirname, 'worker.ts')],
      outfile: workerPath,
      bundle: true,
      format: 'esm',
      platform: 'node',
      packages: 'external',
      sourcemap: true,
      logLevel: 'silent',
      plugins: [substituting([...SMALL_WORLD, ...extra])],
    });
  } catch (error) {
    remove();
    throw error;
  }
  return { workerPath, remove };
}

function substituting(substitutions: readonly Substitution[]): Plugin {
  const unused = new Set(substitutions);
  return {
    name: 'substitutions',
    setup(plugin) {
      plugin.onResolve({ filter: /\/aligned-memory\.js$/ }, () => ({
        path: join(import.meta.dirname, '../fakes/aligned-memory.ts'),
      }));
      plugin.onLoad({ filter: /\.ts$/ }, ({ path }) => {
        const due = substitutions.filter((substitution) => substitution.path === relative(PROJECT_DIR, path));
        for (const substitution of due) unused.delete(substitution);
        return due.length === 0 ? undefined : { contents: due.reduce(apply, readFileSync(path, 'utf8')), loader: 'ts' };
      });
      plugin.onEnd(() => ({ errors: [...unused].map(({ path }) => ({ text: `${path} is not in the bundle` })) }));
    },
  };
}

function apply(source: string, { path, from, to }: Substitution): string {
  const parts = source.split(from);
  if (parts.length !== 2) throw new Error(`${path} holds ${String(from)} ${parts.length - 1} times, not once`);
  return parts.join(to);
}
