import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Authority } from '../../scripts/cluster/certificates.js';
import { makeScratchDir, removeDir, waitFor } from '../../scripts/cluster/index.js';
import type { CheckReport } from '../../src/mirror/cutover/check.js';
import type { MirrorStatus } from '../../src/mirror/cutover/views.js';
import { ErrorCode } from '../../wire/errors.js';
import { deleteRecords } from '../support/admin-requests.js';
import { quorate, quorateJson } from '../support/cli.js';
import { untilCopied } from '../support/copies.js';
import { QUICK_GROUPS, useDeployment } from '../support/deployment.js';
import { asAdmin, call } from '../support/http.js';
import { HttpMember } from '../support/http-messages.js';
import { Member } from '../support/member.js';
import { setOffset, untilOffset, untilStatus, verify, waitsFor } from '../support/mirrors.js';
import { succeeded } from '../support/probe.js';
import { setQuotas } from '../support/quotas.js';
import { createUser, probeAs } from '../support/users.js';
import { batchOf, bulkOf, range } from '../support/values.js';

const settings: Record<string, string | number> = { ...QUICK_GROUPS };
let directory: string;
let authorityFile: string;
beforeAll(async () => {
  directory = await makeScratchDir('mirror');
  const { keystore, truststore } = await new Authority().writeStores(directory, 'source');
  settings['ssl.keystore.location'] = keystore;
  authorityFile = truststore;
});
afterAll(() => removeDir(directory));
const source = useDeployment(1, { settings, moreListeners: ['sasl_ssl', 'sasl_plaintext'] });
const target = useDeployment(1, { settings: QUICK_GROUPS });

const run = (command: string, input = '') => quorate(target.node(0), command, { input });
const create = (name: string) =>
  quorateJson(target.node(0), `mirror create ${name} --from ${source.addresses.join()} --topics ${name}`);
const fencesOn = async (topic: string) =>
  (await quorateJson<{ fences: string[] }>(source.node(0), `topic describe ${topic}`)).fences;
async function expectRefusal(command: string, status: number, text: string, input?: string): Promise<void> {
  expect(await run(command, input)).toMatchObject({ status, stderr: expect.stringContaining(text) as string });
}

test('a mirror logs in over TLS, brings ACLs into a tenant, and shows its secret nowhere', async () => {
  const node = target.node(0);
  const user = await createUser(source.nodes, 'acme', 'mirror', { admin: true, password: 'hush-hush' });
  await probeAs(source.nodes, user).createTopic('orders', 7);
  await quorateJson(node, 'tenant create moved');
  const grant = (name: string, topic: string) => `--user ${name} --topic ${topic} --operation read`;
  for (const acl of [grant('ann', 'orders'), grant('bob', 'orders'), grant('cid', 'other')])
    await quorateJson(source.node(0), `acl add --tenant acme ${acl}`);
  await quorateJson(node, `acl add --tenant moved ${grant('own', 'orders')}`);
  const secretFile = join(directory, 'secret');
  await writeFile(secretFile, 'hush-hush\n');
  const from = `--tenant moved --from ${source.node(0).addressOf('sasl_ssl')} --tls-ca ${authorityFile}`;
  const login = `${from} --sasl SCRAM-SHA-512 --username acme/mirror`;

  await expectRefusal(`mirror create m ${login} --topics .* --secret-stdin`, 1, 'refused the login', 'hush-wrong');
  const withoutTls = `mirror create m --from ${source.node(0).addressOf('sasl_ssl')} --topics x`;
  await expectRefusal(withoutTls, 1, 'may need TLS');
  const checked = await quorateJson<CheckReport>(
    node,
    `mirror check ${login} --topics orders --acls --secret-file ${secretFile}`,
  );
  expect(checked).toMatchObject({ topics: 1, canFence: true });
  expect(JSON.stringify(checked.findings)).toMatch(/users that the tenant lacks: (ann, bob|bob, ann)\./);
  const created = await run(`mirror create m ${login} --topics orders --acls --rate 1MB/s --secret-stdin`, 'hush-hush');
  expect(created).toMatchObject({ status: 0 });
  const untilAcls = (...users: string[]) =>
    waitFor(`ACLs for ${users.join()}`, async () => {
      const { acls } = await quorateJson<{ acls: { principal: string }[] }>(node, 'acl list --tenant moved');
      return (
        acls
          .map(({ principal }) => principal.slice(5))
          .sort()
          .join() === users.join()
      );
    });
  await untilAcls('ann', 'bob', 'own');
  await quorateJson(source.node(0), 'acl delete --tenant acme --user bob');
  await untilAcls('ann', 'own');

  const altered = await run(`mirror alter m ${login} --secret-file ${secretFile} --rate unlimited --json`);
  expect(JSON.parse(altered.stdout)).toMatchObject({ bytesPerSecond: null, acls: true, tls: true });
  const shown = await Promise.all(
    ['list', 'list --json', 'status m', 'status m --json'].map((each) => run(`mirror ${each} --tenant moved`)),
  );
  expect(shown[0]!.stdout).toMatch(/^m +copying +127\.0\.0\.1:\d+ +orders/m);
  await node.waitForLog('mirror altered');
  expect(node.logs.join('\n')).toMatch(/"audit":true.*mirror created/);
  await quorateJson(node, `cluster backup ${join(directory, 'backup')}`);
  const backup = await readFile(join(directory, 'backup'), 'utf8');
  expect(backup).toContain('SCRAM-SHA-512');
  expect(JSON.stringify([created, altered, shown, node.logs, backup])).not.toContain('hush');

  await untilStatus(node, 'm', ({ partitions }) => partitions.length === 7, 'moved');
  // The node makes another token, under which the login does not open.
  await node.terminate();
  await rm(join(node.dataDir, 'admin.token'));
  await node.restart();
  await untilStatus(node, 'm', ({ problems }) => problems.some((each) => each.includes('mirror alter')), 'moved');
  await untilStatus(node, 'm', ({ partitions }) => partitions.filter(({ problem }) => problem).length === 7, 'moved');
  expect((await run('mirror status m --tenant moved')).stdout).toMatch(/^orders\/0, .* and 2 more: the login was/m);
  await quorateJson(node, `mirror alter m ${login} --secret-file ${secretFile}`);
  await untilStatus(node, 'm', ({ healthy }) => healthy, 'moved');
});

test("a copy keeps to its tenant's quotas, and goes on once its source has deleted enough", async () => {
  const node = target.node(0);
  const to = await source.probe.createTopic('bounded');
  await source.probe.append(to, ...range(30).map(() => bulkOf(100_000)));
  await source.probe.createTopic('bounded-wide', 3);
  await quorateJson(node, 'tenant create small');
  await setQuotas(node, { 'storage.bytes': 500_000, partitions: 2 }, 'small');
  await quorateJson(node, `mirror create q --tenant small --from ${source.addresses.join()} --topics bounded.*`);
  const untilFull = (startOffset: number) =>
    untilStatus(
      node,
      'q',
      ({ partitions: [copy], problems }) =>
        copy?.problem?.includes('storage.bytes') === true &&
        copy.startOffset === startOffset &&
        copy.endOffset > startOffset &&
        copy.endOffset === copy.appendedOffset &&
        problems.some((each) => /^bounded-wide.*partitions=2/.test(each)),
      'small',
    );
  const { endOffset, recordsAtRisk } = (await untilFull(0)).partitions[0]!;
  expect(endOffset).toBeLessThan(10);
  expect(recordsAtRisk).toBe(30 - endOffset);
  succeeded(await deleteRecords(await source.probe.anyClient(), to, endOffset));
  await untilFull(endOffset);
  await setQuotas(node, null, 'small');
  await untilStatus(node, 'q', ({ healthy, partitions }) => healthy && partitions[0]?.endOffset === 30, 'small');
});

test('under stable routing, keys keep their partitions in a tenant of another name', async () => {
  const node = target.node(0);
  await source.probe.createTopic('keyed', 8, { 'key.routing': 'stable' });
  await quorateJson(node, 'tenant create renamed');
  const terms = `--tenant renamed --from ${source.addresses.join()} --topics keyed`;
  expect((await run(`mirror check ${terms}`)).stdout).toContain('cutovers do not carry over');
  await quorateJson(node, `mirror create k ${terms}`);
  await quorateJson(node, 'mirror promote k --tenant renamed --quiet 100ms');
  await quorateJson(node, 'mirror delete k --tenant renamed');
  await quorateJson(source.node(0), `topic alter keyed --unset quorate.fence.${(await fencesOn('keyed')).join()}`);
  const body = { messages: range(20).map((key) => ({ key: String(key), value: 'x' })) };
  const placesAt = (at: typeof node, tenant: string) =>
    waitFor('a publish', async () => {
      const route = `POST topics/keyed/messages:publish?tenant=${tenant}`;
      const reply = await call<{ results: { partition: number }[] }>(at, route, body, { headers: await asAdmin(at) });
      return reply.status === 200 && reply.body.results.map(({ partition }) => partition);
    });
  const places = await placesAt(source.node(0), 'default');
  expect(new Set(places).size).toBeGreaterThan(4);
  expect(await placesAt(node, 'renamed')).toEqual(places);
});

test('bad input is refused with its cause, and check finds a name that is taken', async () => {
  const from = `--from ${source.addresses.join()}`;
  await expectRefusal(`mirror create m ${from} --topics *`, 2, 'not a regular expression');
  await expectRefusal(`mirror create a/b ${from} --topics x`, 2, 'body.name');
  await expectRefusal('mirror create m --from nowhere --topics x', 2, '--from');
  await expectRefusal(`mirror create m ${from} --topics x --sasl PLAIN --username u`, 2, '--secret-file');
  await expectRefusal(`mirror create m ${from} --topics x --reverse`, 1, 'promoted from one here');
  await expectRefusal('mirror promote absent', 1, 'no mirror');
  for (const { probe } of [source, target]) await probe.createTopic('taken');
  const { status, stdout } = await run(`mirror check ${from} --topics taken`);
  expect([status, stdout]).toEqual([3, expect.stringMatching(/^blocker +topic taken .*exists/m)]);
});

test("a group's position follows both ways, and none is lost to a group that has members here", async () => {
  const to = await source.probe.createTopic('positions');
  await source.probe.append(to, batchOf(['a', 'b', 'c', 'd', 'e']));
  await create('positions');
  const follow = async (offset: number) => {
    await setOffset(source.probe, 'clock', to, offset);
    await untilOffset(target.probe, 'clock', to, offset);
  };
  await setOffset(source.probe, 'early', to, 1);
  await follow(4);
  await untilOffset(target.probe, 'early', to, 1);
  const member = await (await Member.connect(target.probe, 'early', { sessionTimeoutMs: 300_000 })).settleAlone();
  expect(await member.commit(to, 3)).toBe(ErrorCode.None);
  await setOffset(target.probe, 'stopped', to, 3);
  await setOffset(source.probe, 'stopped', to, 2);
  await target.probe.createTopic('local');
  await new HttpMember(target.node(0), 'elsewhere', 'local').fetch();
  await setOffset(source.probe, 'elsewhere', to, 4);
  await setOffset(source.probe, 'early', to, 5);
  await follow(2);
  await untilOffset(target.probe, 'elsewhere', to, 4);

  // The member would read 3 and 4 again. The source's producers are not stopped while that is unsettled.
  await quorateJson(target.node(0), 'mirror promote positions --quiet 100ms --no-wait');
  const contest = 'lack their position at the source: early.';
  await untilStatus(
    target.node(0),
    'positions',
    (status) => waitsFor(contest)(status) && status.problems.join().includes(contest),
  );
  expect([await target.probe.committedOffset('early', to), await fencesOn('positions')]).toEqual([3, []]);
  expect(await member.leave()).toBe(ErrorCode.None);
  const { promotion } = await quorateJson<MirrorStatus>(target.node(0), 'mirror promote positions --quiet 100ms');
  expect(promotion?.outcome).toMatchObject({
    hasFinalOffsets: true,
    notes: ['These groups have read here already, and go on from their own positions: stopped.'],
  });
  for (const [groupId, offset] of Object.entries({ early: 5, stopped: 3, elsewhere: 4 }))
    expect(await target.probe.committedOffset(groupId, to)).toBe(offset);
  expect(await verify(target.node(0), 'positions')).toMatchObject({ records: 5, positions: 3, movedPositions: 1 });
  await expectRefusal('mirror promote positions --cancel', 1, 'cannot be undone');

  await quorateJson(target.node(0), 'mirror delete positions');
  await target.probe.append(to, batchOf(['f']));
  const { stdout } = await quorate(source.node(0), 'topic describe positions');
  const [, owner] = /fenced by (positions\.\S+)/.exec(stdout)!;
  await quorateJson(source.node(0), `topic alter positions --unset quorate.fence.${owner}`);
  await source.probe.append(to, batchOf(['f']));
});

test('force goes past a group that is reading here, leaves it its position, and says so', async () => {
  const to = await source.probe.createTopic('hurried');
  await source.probe.append(to, batchOf(['a', 'b', 'c']));
  await setOffset(source.probe, 'reading', to, 1);
  await create('hurried');
  await untilOffset(target.probe, 'reading', to, 1);
  const member = await (await Member.connect(target.probe, 'reading', { sessionTimeoutMs: 300_000 })).settleAlone();
  for (const groupId of ['reading', 'idle']) await setOffset(source.probe, groupId, to, 3);
  await untilOffset(target.probe, 'idle', to, 3);
  await expectRefusal('mirror promote hurried --no-wait --timeout 1s', 2, 'cannot be used with');
  const { promotion } = await quorateJson<MirrorStatus>(target.node(0), 'mirror promote hurried --force');
  expect(promotion?.outcome?.hasFinalOffsets).toBe(false);
  expect(await target.probe.committedOffset('reading', to)).toBe(1);
  expect(await member.commit(to, 2)).toBe(ErrorCode.None);
  await target.probe.append(to, batchOf(['d']));
});

test('a source is not fenced while its ACLs cannot be read, and a group that cannot be read has no final offsets', async () => {
  const [from, node] = [source.node(0), target.node(0)];
  const owner = probeAs(source.nodes, await createUser(source.nodes, 'shut', 'owner', { admin: true }));
  const { password } = await createUser(source.nodes, 'shut', 'narrow');
  const to = await owner.createTopic('guarded');
  await setOffset(owner, 'private', to, 0);
  const grant = (what: string) => quorateJson(from, `acl add --tenant shut --user narrow ${what}`);
  await grant('--topic guarded --operation all');
  const login = `--from ${from.addressOf('sasl_plaintext')} --sasl SCRAM-SHA-512 --username shut/narrow --secret-stdin`;
  expect((await run(`mirror create guarded ${login} --topics guarded --acls`, password)).status).toBe(0);
  await quorateJson(node, 'mirror promote guarded --quiet 100ms --no-wait');
  await untilStatus(node, 'guarded', waitsFor('Cannot copy the ACLs'));
  expect(await quorateJson(from, 'topic describe guarded --tenant shut')).toMatchObject({ fences: [] });
  await grant('--cluster --operation describe');
  const { promotion } = await untilStatus(node, 'guarded', ({ state }) => state === 'promoted');
  expect(promotion?.outcome).toMatchObject({
    isSourceFenced: true,
    hasFinalOffsets: false,
    notes: ['The login may not read these groups: private.'],
  });
});

test('check and a promotion name the dead letters that stay behind', async () => {
  const to = await source.probe.createTopic('failing');
  await source.probe.append(to, batchOf(['a', 'b', 'c']));
  await setOffset(source.probe, 'billing', to, 0);
  const member = new HttpMember(source.node(0), 'billing', 'failing');
  const messages = await member.fetchAtLeast(3);
  const failed = await member.send('messages:fail', { ...to, offset: 1, error: 'Bad: no', retriable: false });
  expect([failed.status, (await member.commit(messages.slice(-1))).status]).toEqual([200, 204]);
  const { stdout } = await run(`mirror check --from ${source.addresses.join()} --topics failing`);
  expect(stdout).toMatch(/^warning +group billing +Retries and dead letters would be left behind: 1 of failing\./m);
  await create('failing');
  const { promotion } = await quorateJson<MirrorStatus>(target.node(0), 'mirror promote failing --quiet 100ms');
  expect(promotion?.outcome?.notes.join('\n')).toContain('will not be delivered here: 1 of failing for billing.');
});

test('a cancelled promotion lifts only its own fence and copies on, and copies are deleted only on request', async () => {
  const to = await source.probe.createTopic('undone');
  await create('undone');
  await quorateJson(target.node(0), 'mirror promote undone --quiet 1h --no-wait');
  await untilStatus(target.node(0), 'undone', waitsFor('quiet'));
  const write = async () => (await source.probe.produce(to, batchOf(['x']))).errorCode;
  await waitFor('the fence', async () => (await write()) === ErrorCode.PolicyViolation);
  await expectRefusal('mirror delete undone --delete-topics', 1, 'being promoted');
  const [own] = await fencesOn('undone');
  // A mirror of the same name, elsewhere.
  await quorateJson(target.node(0), 'tenant create north');
  const north = (command: string) => quorateJson(target.node(0), `mirror ${command} --tenant north`);
  await north(`create undone --from ${source.addresses.join()} --topics undone`);
  await north('promote undone --cancel');
  expect(await fencesOn('undone')).toEqual([own]);
  await north('promote undone --quiet 1h --no-wait');
  await waitFor('the second fence', async () => (await fencesOn('undone')).length === 2);
  await quorateJson(target.node(0), 'mirror promote undone --cancel');
  expect(await write()).toBe(ErrorCode.PolicyViolation);
  await north('promote undone --cancel');
  expect(await write()).toBe(ErrorCode.None);
  await untilCopied(source.probe, target.probe, to);
  await expectRefusal('mirror delete undone', 1, 'would stay read-only: undone');
  await quorateJson(target.node(0), 'mirror delete undone --delete-topics');
  expect((await run('topic describe undone')).status).toBe(1);
});
