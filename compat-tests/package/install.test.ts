// The package as its users get it: installed outside the checkout, where no compiler works.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { copyFile, cp, mkdir, mkdtemp, readdir, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { Child, freePort, LOOPBACK, removeDir } from '../../scripts/cluster/index.js';
import { PROJECT_DIR } from '../../scripts/tools/folder.js';

const NO_COMPILER = { CC: 'false', CXX: 'false', MAKE: 'false' };
const JEST = 'jest@30.5.2';
const TSC = join(PROJECT_DIR, 'node_modules/.bin/tsc');

// Under `npm run` these name the checkout, and an npm that inherited them would act on that.
for (const name of ['npm_config_local_prefix', 'npm_package_json', 'NODE_PATH']) delete process.env[name];

async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  const env = { ...process.env, ...NO_COMPILER, KAFKAJS_NO_PARTITIONER_WARNING: '1' };
  try {
    return (await promisify(execFile)(command, args, { cwd, env })).stdout.trim();
  } catch (cause) {
    throw new Error(`${String(cause)}\n${(cause as { stdout?: string }).stdout}`, { cause });
  }
}

async function pack(workDir: string): Promise<string> {
  await run(PROJECT_DIR, 'npm', 'pack', '--pack-destination', workDir);
  return join(workDir, `${manifest.name}-${manifest.version}.tgz`);
}

/** A repository of the working tree, so that changes are tested before they are committed. */
async function commit(workDir: string): Promise<string> {
  const repository = join(workDir, 'quorate.git');
  await run(workDir, 'git', 'init', '--bare', repository);
  const identity = ['user.name=Test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((c) => ['-c', c]);
  const git = (...args: string[]) =>
    run(PROJECT_DIR, 'git', ...identity, `--git-dir=${repository}`, `--work-tree=${PROJECT_DIR}`, ...args);
  await git('add', '--all');
  await git('commit', '--no-verify', '--message=Working tree');
  return `git+${pathToFileURL(repository).href}`;
}

// An install uses one core at most, so the two sources go side by side.
describe.concurrent.each([
  { source: 'npm pack', publish: pack },
  { source: 'a git URL', publish: commit },
])('installed from $source', ({ publish }) => {
  let workDir: string;
  let app: string;
  const install = (...specs: string[]) =>
    run(app, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...specs);
  const add = (...names: (keyof typeof manifest.devDependencies)[]) =>
    install(...names.map((name) => `${name}@${manifest.devDependencies[name]}`));

  /** Compiles a program in both formats, and resolves to what each prints. Each must end by itself. */
  async function compileAndRun(name: string): Promise<string[]> {
    const files = [`${name}.mts`, `${name}.cts`];
    for (const file of files) await copyFile(join(app, `${name}.ts`), join(app, file));
    // node16 is the strictest about which format may import which.
    const compilerOptions = { module: 'node16', target: 'es2022', strict: true, skipLibCheck: false, types: ['node'] };
    await writeFile(join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
    await run(app, TSC, '-p', '.');
    return Promise.all([`${name}.mjs`, `${name}.cjs`].map((file) => run(app, process.execPath, file)));
  }

  beforeAll(async () => {
    workDir = await mkdtemp(join(tmpdir(), 'quorate-package-'));
    app = join(workDir, 'app');
    await mkdir(app);
    await writeFile(join(app, 'package.json'), '{ "private": true }');
    await install(await publish(workDir));
    await cp(join(import.meta.dirname, 'consumer'), app, { recursive: true });
  });
  afterAll(() => removeDir(workDir));

  test.sequential('it holds only what is needed, and runs without its optional peers', async () => {
    const entries = await readdir(join(app, 'node_modules/quorate'), { recursive: true, withFileTypes: true });
    const files = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
    const needed = /\/quorate\/(package\.json|[A-Z]+\.md|config\/[^/]+|dist\/[^/]+\.c?js|dist\/.+\.d\.ts)$/;
    expect(files.filter((file) => !needed.test(file) || file.includes('test.'))).toEqual([
      join(app, 'node_modules/quorate/dist/types/package.json'),
    ]);
    expect(files.filter((file) => /\/types\/src\/(broker|storage)\b/.test(file))).toEqual([]);

    for (const peer of Object.keys(manifest.peerDependencies)) {
      expect(existsSync(join(app, 'node_modules', peer)), peer).toBe(false);
    }
    const script = `require('quorate').startBroker().then((broker) => broker.stop()).then(() => console.log('stopped'))`;
    expect(await run(app, process.execPath, '-e', script)).toBe('stopped');
  });

  describe.sequential('with kafkajs', () => {
    beforeAll(() => add('kafkajs', '@types/node'));

    test('npx quorate start serves it', async ({ onTestFinished }) => {
      const address = `${LOOPBACK}:${await freePort()}`;
      const start = ['npx', '--no', '--', 'quorate', 'start', '--listen', address, '--http', `${LOOPBACK}:0`];
      const npx = new Child(['sh', '-c', 'cd "$0" && exec "$@"', app, ...start]);
      const logged = (message: string) => npx.lines.find((line) => line.includes(`"msg":"${message}"`));
      await npx.waitUntil('the broker to be ready', () => logged('ready') !== undefined);
      // Signals to npx stop at the shell that it runs the broker in.
      const { pid } = JSON.parse(logged('ready')!) as { pid: number };
      onTestFinished(() => {
        if (npx.isRunning) process.kill(pid, 'SIGKILL');
      });

      expect(await run(app, process.execPath, 'round-trip.cjs', address, 'hello')).toBe('hello');

      process.kill(pid, 'SIGTERM');
      expect(await npx.exited).toEqual({ code: 0, signal: null });
    });

    test('startBroker() has types and serves it, from ESM and CommonJS, and leaves nothing behind', async () => {
      const expected = JSON.stringify({ isRefused: true, values: ['hello'], statuses: [200, 200], isDataKept: false });
      expect(await compileAndRun('embed')).toEqual([expected, expected]);
    });
  });

  test.sequential(
    "the other entries have types and use the application's own peers, from ESM and CommonJS",
    async () => {
      await add('kafkajs', 'testcontainers');
      expect(await compileAndRun('peers')).toEqual(['true', 'true']);
    },
  );

  test.sequential('startBroker() works inside Jest, with no flag or transform', async () => {
    await install('--ignore-scripts', JEST, `kafkajs@${manifest.devDependencies.kafkajs}`);
    const report = await run(app, 'npx', '--no', '--', 'jest', '--json', '--testMatch', '**/*.jest.cjs');
    expect(JSON.parse(report)).toMatchObject({ success: true, numPassedTests: 1 });
  });
});
