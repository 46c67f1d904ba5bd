// A tenant's whole life on three nodes, as its clients see it.
import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { ListGroups } from '../wire/generated/list-groups.js';
import { ListTransactions } from '../wire/generated/list-transactions.js';
import { administer } from './support/administer.js';
import { quorate } from './support/cli.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from './support/deployment.js';
import { Member } from './support/member.js';
import { scrape } from './support/metrics.js';
import { type Probe, succeeded } from './support/probe.js';
import { Transactor } from './support/transactor.js';
import { createUser, probeAs, type User } from './support/users.js';
import { batchOf } from './support/values.js';

const deployment = useDeployment(3, {
  settings: { ...QUICK_GROUPS, ...STEADY_LEADERS },
  moreListeners: ['sasl_plaintext'],
});

/** A topic with records, a live group with an offset, and an open transaction with an offset of another group. */
async function occupy(user: User) {
  const probe = probeAs(deployment.nodes, user);
  const to = await probe.createTopic('orders');
  await probe.append(to, batchOf([user.tenant]));
  const member = await (await Member.connect(probe, 'billing')).settleAlone();
  expect(await member.commit(to, 1)).toBe(ErrorCode.None);
  const producer = await Transactor.start(probe, 2, 'copier', 600_000);
  expect(await producer.writeOffset('copying', to, 1)).toBe(ErrorCode.None);
  return to;
}

/** Its groups and transactional ids. */
function possessions(probe: Probe): Promise<string[]> {
  return waitFor('every coordinator to answer', async () => {
    const names = [];
    for (const { nodeId } of deployment.nodes) {
      const client = await probe.clientOf(nodeId);
      const { groups } = succeeded(await client.send(ListGroups, 4, {}));
      const { transactionStates } = succeeded(await client.send(ListTransactions, 0, {}));
      names.push(...groups.map(({ groupId }) => groupId), ...transactionStates.map((each) => each.transactionalId));
    }
    return names.sort();
  });
}

async function untilGone(tenant: string): Promise<void> {
  for (const node of deployment.nodes)
    await waitFor(`${tenant} to go`, async () => (await administer(node, 'GET', `tenants/${tenant}`)).status === 404);
}

async function expectInheritsNothing(tenant: string): Promise<void> {
  const probe = probeAs(deployment.nodes, await createUser(deployment.nodes, tenant, 'heir'));
  expect(await possessions(probe)).toEqual([]);
  expect(await probe.readTexts(await probe.createTopic('orders'))).toEqual([]);
}

test('a piped password logs in on every node, and a new one takes its place', async () => {
  const { nodes } = deployment;
  const run = async (command: string, input?: string) =>
    expect(await quorate(deployment.node(0), command, { input })).toMatchObject({ status: 0 });
  const untilLogin = async (password: string, works: boolean) => {
    const probe = probeAs(nodes, { tenant: 'piped', name: 'ann', username: 'ann', password });
    for (const { nodeId } of nodes)
      await waitFor(`node ${nodeId}`, () =>
        probe.connect(nodeId).then(
          () => works,
          () => !works,
        ),
      );
  };
  await run('tenant create piped');
  await run('user create ann --tenant piped --bare --password-stdin', '\ufeffpass wörd\r\n');
  await untilLogin('pass wörd', true);
  await run('user alter ann --tenant piped --password-stdin', 'another\n');
  await untilLogin('another', true);
  await untilLogin('pass wörd', false);
});

test('a deleted tenant leaves nothing, also if every node dies during its removal, and its neighbour loses nothing', async () => {
  const { nodes } = deployment;
  const neighbour = await createUser(nodes, 'acme2', 'bob');
  const to = await occupy(neighbour);
  await occupy(await createUser(nodes, 'acme', 'alice', { bare: true }));
  const series = async () =>
    (await Promise.all(nodes.map(scrape)))
      .flatMap((found) => [...found.keys()])
      .filter((name) => name.includes('tenant="acme"'));
  expect(await series()).not.toEqual([]);

  expect(await quorate(deployment.node(1), 'tenant delete acme')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('owns 1 topic'),
  });
  expect(await quorate(deployment.node(1), 'tenant delete acme --force')).toMatchObject({ status: 0 });
  await untilGone('acme');
  await waitFor('its series to go', async () => (await series()).length === 0);
  await expectInheritsNothing('acme');

  // With two nodes down no coordinator can commit, so the removal cannot finish.
  await occupy(await createUser(nodes, 'beta', 'alice', { bare: true }));
  await Promise.all([deployment.node(1).kill(), deployment.node(2).kill()]);
  const answer = await administer(deployment.node(0), 'DELETE', 'tenants/beta?force=true');
  expect([answer.status, await answer.json()]).toMatchObject([202, { state: 'deleting' }]);
  await deployment.node(0).kill();
  await Promise.all(nodes.map((node) => node.restart()));
  await untilGone('beta');
  await expectInheritsNothing('beta');

  const probe = probeAs(nodes, neighbour);
  expect([await probe.readTexts(to), await probe.committedOffset('billing', to)]).toEqual([['acme2'], 1]);
  await waitFor("the neighbour's group and transaction", async () => {
    const names = await possessions(probe);
    return names.includes('billing') && names.includes('copier');
  });
});
