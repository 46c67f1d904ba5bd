import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { Network, Wait } from 'testcontainers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../scripts/cluster/certificates.js';
import { makeScratchDir, waitFor } from '../../scripts/cluster/index.js';
import { runCommand } from '../../scripts/tools/command.js';
import { PROJECT_DIR } from '../../scripts/tools/folder.js';
import { QuorateContainer, type StartedQuorateContainer } from '../../src/testcontainers/index.js';
import { roundTrip } from '../package/consumer/round-trip.cjs';

const IMAGE = process.env.BROKER_IMAGE!;

const docker = async (...args: string[]) => (await runCommand('docker', args)).trim();

/** `roundTrip` from another container. */
async function siblingRoundTrip(network: string, addresses: string[], value: string): Promise<string[]> {
  const mounts = [
    `--volume=${join(PROJECT_DIR, 'compat-tests/package/consumer/round-trip.cjs')}:/client/main.cjs:ro`,
    `--volume=${join(PROJECT_DIR, 'node_modules/kafkajs')}:/client/node_modules/kafkajs:ro`,
  ];
  const flags = ['--rm', `--network=${network}`, '--entrypoint=node', '--user=0', '--no-healthcheck', ...mounts];
  return (await docker('run', ...flags, IMAGE, '/client/main.cjs', addresses.join(), value)).split(',');
}

function removeAfterTest(id: string): void {
  onTestFinished(async () => {
    await docker('rm', '--force', '--volumes', id);
  });
}

async function started(container: QuorateContainer): Promise<StartedQuorateContainer> {
  const broker = await container.start();
  onTestFinished(async () => {
    await broker.stop();
  });
  return broker;
}

describe('QuorateContainer', () => {
  test('serves the host on a mapped port and a sibling by its alias, also after a restart', async () => {
    const network = await new Network().start();
    onTestFinished(async () => {
      await network.stop();
    });
    const broker = await started(new QuorateContainer(IMAGE).withNetwork(network).withNetworkAliases('broker'));
    expect(broker.getMappedPort(9092)).not.toBe(9092);
    expect(broker.getNetworkBootstrapServers()).toEqual(['broker:19092']);

    expect(await roundTrip(broker.getBootstrapServers(), 'host')).toEqual(['host']);
    expect(await siblingRoundTrip(network.getName(), ['broker:19092'], 'sibling')).toEqual(['host', 'sibling']);
    await broker.restart();
    expect(await roundTrip(broker.getBootstrapServers(), 'again')).toEqual(['host', 'sibling', 'again']);
  });

  test('serves a sibling on the default network, and HTTP with its token', async () => {
    const broker = await started(new QuorateContainer(IMAGE).withWaitStrategy(Wait.forLogMessage('"msg":"ready"')));
    expect(await siblingRoundTrip('bridge', broker.getNetworkBootstrapServers(), 'sibling')).toEqual(['sibling']);

    const metrics = `${broker.getHttpUrl()}/metrics`;
    expect((await fetch(metrics)).status).toBe(401);
    expect((await fetch(metrics, { headers: { authorization: `Bearer ${broker.getAdminToken()}` } })).status).toBe(200);
  });

  test('admits only users after withSasl()', async () => {
    const broker = await started(new QuorateContainer(IMAGE).withSasl().withSettings({ 'admin.token': 'chosen' }));
    expect(broker.getAdminToken()).toBe('chosen');
    const create =
      'quorate tenant create acme && echo hunter22 | quorate user create al --tenant acme --password-stdin';
    expect(await broker.exec(['sh', '-c', `${create} --admin`])).toMatchObject({ exitCode: 0 });

    const login = { mechanism: 'scram-sha-256', username: 'acme/al', password: 'hunter22' } as const;
    expect(await roundTrip(broker.getBootstrapServers(), 'hello', login)).toEqual(['hello']);
  });

  test('says why a broker refused to start', async () => {
    await expect(new QuorateContainer(IMAGE).withSettings({ 'default.replication.factor': 3 }).start()).rejects.toThrow(
      /exited with status 2:\nquorate: default.replication.factor cannot be 3/,
    );
  });
});

describe('the image', () => {
  async function runDetached(flags: string[], args: string[]) {
    const id = await docker('run', '--detach', '--health-interval=500ms', ...flags, IMAGE, 'start', ...args);
    removeAfterTest(id);
    const inspect = (field: string) => docker('inspect', `--format={{json .${field}}}`, id);
    await waitFor('the health check to pass', async () => (await inspect('State.Health.Status')) === '"healthy"');
    return { id, inspect };
  }

  test('admits anonymous clients only when told to', async () => {
    await expect(docker('run', '--rm', IMAGE)).rejects.toThrow('--allow-anonymous');
  });

  test('runs without root, privileges or a writable root, serves a sibling, and stops cleanly', async () => {
    const { id, inspect } = await runDetached(
      ['--read-only', '--cap-drop=ALL'],
      ['--allow-anonymous', '--cores=2', '--set=group.initial.rebalance.delay.ms=0'],
    );
    expect(await docker('exec', id, 'cat', '/proc/1/status')).toMatch(/^Uid:\s+1000\s/m);
    const address = `${JSON.parse(await inspect('NetworkSettings.Networks.bridge.IPAddress'))}:19092`;
    expect(await siblingRoundTrip('bridge', [address], 'sibling')).toEqual(['sibling']);

    await docker('stop', '--time=60', id);
    expect(await inspect('State.ExitCode')).toBe('0');
  });

  test('is healthy with HTTPS on another port', async () => {
    const { keystore } = await new Authority().writeStores(await makeScratchDir('keys'), 'node');
    await chmod(keystore, 0o644);
    const { inspect } = await runDetached(
      [`--volume=${keystore}:/node.pem:ro`, '--env=QUORATE_HTTP_LISTENER=:8443'],
      ['--allow-anonymous', '--set=http.ssl.enable=true', '--set=ssl.keystore.location=/node.pem'],
    );
    expect(await inspect('State.Health.Log')).toContain('/readyz answered 200');
  });

  test('is unhealthy while the broker is not ready', async () => {
    // It waits for an etcd that is not there.
    const cluster = ['--etcd=127.0.0.1:2379', '--node-id=0', '--zone=a', '--peer=127.0.0.1:9192', '--allow-anonymous'];
    const id = await docker('run', '--detach', '--env=QUORATE_CLUSTER_SECRET=long-enough', IMAGE, 'start', ...cluster);
    removeAfterTest(id);
    const check = () => docker('exec', id, 'node', '/app/health.cjs').catch((error: object) => ({ ...error }));
    await expect.poll(check, { timeout: 60_000 }).toMatchObject({ code: 1, stdout: '/readyz answered 503\n' });
  });
});
