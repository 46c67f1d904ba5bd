// `npm run test:image`: builds the Docker image and runs compatibility tests against it.
import { parseArgs } from 'node:util';
import { runCommand } from '../tools/command.js';
import { ensureKcat, ensureLibrdkafkaPython } from '../tools/index.js';
import { ensureEngineTools, inNamespaces, NoEngineError, startEngine } from './engine.js';
import { runAloud } from './run-aloud.js';
import { ensureNpmCache, importNodeImages } from './stand-ins.js';

const USAGE = `Usage: npm run test:image -- [--own-engine] [--require-engine] [-- COMMAND...]

By default it starts a Docker engine of its own, with no network, which takes Linux and root.

  --own-engine      use the engine that your docker command uses, and the real base image
  --require-engine  fail, instead of warning, where no engine can start
  COMMAND           run this in place of the tests, with the image's name in BROKER_IMAGE`;

const IMAGE = 'quorate:test';
const TESTS = ['npx', 'vitest', 'run', '--config', 'compat-tests/image/vitest.config.ts'];

const flag = { type: 'boolean' } as const;
const { values, positionals } = parseArgs({
  // `inside` is for this program's second half, which runs in the engine's namespaces.
  options: { help: flag, 'own-engine': flag, 'require-engine': flag, inside: flag },
  allowPositionals: true,
});

async function buildAndTest(buildArguments: Record<string, string> = {}): Promise<number> {
  const flags = Object.entries(buildArguments).map(([name, value]) => `--build-arg=${name}=${value}`);
  const status = await runAloud(['docker', 'build', '--file=docker/Dockerfile', `--tag=${IMAGE}`, ...flags, '.']);
  if (status !== 0) return status;
  return runAloud(positionals.length > 0 ? positionals : TESTS, { ...buildArguments, BROKER_IMAGE: IMAGE });
}

async function enterNamespaces(): Promise<number> {
  const prefix = await inNamespaces();
  // Nothing can be downloaded once inside.
  await Promise.all([ensureNpmCache(), ensureKcat(), ensureLibrdkafkaPython()]);
  return runAloud([
    ...prefix,
    process.execPath,
    '--import=tsx',
    process.argv[1]!,
    '--inside',
    ...process.argv.slice(2),
  ]);
}

async function usePrivateEngine(): Promise<number> {
  await startEngine(await ensureEngineTools());
  const images = await importNodeImages();
  // An engine can start where its containers cannot, as inside another container.
  await runCommand('docker', ['run', '--rm', '--publish=9092', images.BASE_IMAGE, 'sleep', '0']).catch(
    (error: unknown) => {
      throw new NoEngineError(`it cannot run a container: ${String(error)}`);
    },
  );
  return buildAndTest(images);
}

async function main(): Promise<number> {
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  if (values['own-engine']) return buildAndTest();
  try {
    return await (values.inside ? usePrivateEngine() : enterNamespaces());
  } catch (error) {
    if (!(error instanceof NoEngineError)) throw error;
    const rule = '!'.repeat(100);
    console.error(
      `\n${rule}\nTHE DOCKER IMAGE WAS NOT BUILT OR TESTED. No private Docker engine can start here:\n${error.message}\n` +
        `To use an engine that you run: npm run test:image -- --own-engine\n${rule}\n`,
    );
    return values['require-engine'] ? 1 : 0;
  }
}

process.exit(await main());
