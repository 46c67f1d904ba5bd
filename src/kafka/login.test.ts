// The front door over real sockets, with a clock that the test moves and no services behind it.
import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { logIn, type SaslLogin, tryLogIn } from '../../scripts/cluster/log-in.js';
import { ConnectionClosedError, encodeRequestFrame, WireClient } from '../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../wire/errors.js';
import { ApiVersions } from '../../wire/generated/api-versions.js';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { Produce } from '../../wire/generated/produce.js';
import { SaslAuthenticate } from '../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../wire/generated/sasl-handshake.js';
import { versionsOf } from '../../wire/testing/codecs.js';
import { defaultSettings, type Settings } from '../config/settings.js';
import { TenantDirectory } from '../control/tenant-directory.js';
import { systemClock } from '../platform/clock.js';
import { systemRandom } from '../platform/random.js';
import { tcpNetwork } from '../platform/tcp-network.js';
import { ManualClock } from '../platform/testing/manual-clock.js';
import { Authenticator } from '../service/authentication.js';
import type { ProduceListener } from '../service/produce/terms.js';
import type { Services } from '../service/services.js';
import { silentLogger } from '../telemetry/logger.js';
import { Metrics } from '../telemetry/metrics.js';
import { SCRAM_MECHANISMS } from '../tenancy/credentials.js';
import { QuotaCluster } from '../tenancy/quotas/testing/quota-cluster.js';
import { testScheduler } from '../tenancy/scheduling/testing/test-scheduler.js';
import { deriveCredential } from '../tenancy/scram.js';
import { Connection } from './connection.js';
import { FrontDoor } from './front-door.js';
import { SERVED_APIS } from './served-apis.js';

const PATIENCE = { timeout: 30_000 };
const ANN = { username: 'acme/ann', password: 'sesame' };
const credentials = Object.fromEntries(
  await Promise.all(
    SCRAM_MECHANISMS.map(async (each) => [each, await deriveCredential(each, 'sesame', Buffer.from('salt'), 4096)]),
  ),
) as object;

async function openDoor(overrides: Partial<Settings> = {}) {
  const clock = Object.assign(new ManualClock(), { defer: (run: () => void) => systemClock.defer(run) });
  const settings = defaultSettings({
    'sasl.enabled.mechanisms': ['PLAIN', ...SCRAM_MECHANISMS, 'OAUTHBEARER'],
    'connection.failed.authentication.delay.ms': 0,
    ...overrides,
  });
  const metrics = new Metrics();
  const door = new FrontDoor({ network: tcpNetwork, settings, clock, metrics, logger: silentLogger });
  onTestFinished(() => door.close());
  const { host, port } = await door.listen({ scheme: 'sasl_plaintext', host: '127.0.0.1', port: 0 });

  const tenants = new TenantDirectory();
  const store = (tenant: string, path: string, value: object | undefined) => {
    tenants.apply(tenant, path.split('/'), value, 1);
    door.gatekeeper.tenantsChanged(new Set([tenant]));
  };
  store('acme', 'tenant', { id: 'acme' });
  for (const id of ['ann', 'bob']) store('acme', `users/${id}`, { id, credentials });
  tenants.logins.set('bob', { value: { tenant: 'acme' }, revision: 1 });

  const state = { holdsLease: true };
  // Here a token is its own claims, and lasts a minute.
  const tokens = { verify: async (token: string) => ({ ...JSON.parse(token), expiresAtMs: clock.wallMs() + 60_000 }) };
  const parts = {
    settings,
    tenants,
    tokens,
    random: systemRandom,
    loginKey: 'key',
    holdsLease: () => state.holdsLease,
  };
  const callers: string[] = [];
  const heartbeat = ({ tenant, user }: { tenant: string; user: string }) => {
    callers.push(`${tenant}/${user}`);
    return ErrorCode.None;
  };
  const quotas = new QuotaCluster(1);
  const scheduler = testScheduler({ clock });
  const produces: string[] = [];
  const produce = {
    prepare: (_writes: unknown, _options: unknown, listener: ProduceListener) => ({
      start() {
        produces.push('appended');
        listener.finished();
        return true;
      },
      refuseAllForNow() {
        produces.push('refused');
        listener.finished();
      },
    }),
  };
  const services = { groups: { heartbeat }, quotas: { meterOf: () => quotas.meter(0) }, scheduler, produce };
  door.open(services as unknown as Services, new Authenticator(parts), () => false);

  const dial = async () => {
    const client = await WireClient.connect(`${host}:${port}`);
    onTestFinished(() => client.abandon());
    // Once it has been answered, the door has accepted it.
    await client.send(ApiVersions, 0, {});
    return client;
  };
  return {
    clock,
    port,
    quotas,
    produces,
    scheduler,
    store,
    state,
    dial,
    loggedIn: async (login: SaslLogin = ANN) => logIn(await dial(), login),
    /** Whom a service takes the client for. */
    callerOf: (client: WireClient) =>
      client.send(Heartbeat, 0, {}).then(
        () => callers.pop(),
        () => 'closed',
      ),
    counted: async (name: string) =>
      [...(await metrics.render()).matchAll(new RegExp(`^quorate_${name}_total(.*)`, 'gm'))].map(([, rest]) => rest),
  };
}

const tokenOf = (subject: string, tenant?: string) => ({ token: JSON.stringify({ subject, tenant }) });

test('no API but ApiVersions and those of SASL can be used before a login, or in the middle of one', async () => {
  const { dial, counted } = await openDoor();
  const guarded = [...SERVED_APIS.values()]
    .map(({ codec }) => codec)
    .filter(({ key }) => ![ApiVersions, SaslHandshake, SaslAuthenticate].some((open) => open.key === key));
  let attemptCount = 0;
  for (const codec of guarded) {
    for (const version of versionsOf(codec)) {
      const client = await dial();
      if (attemptCount++ % 2 === 0) await client.send(SaslHandshake, 1, { mechanism: 'PLAIN' });
      await expect(client.send(codec as never, version, {}), `${codec.name} v${version}`).rejects.toThrow(
        ConnectionClosedError,
      );
    }
  }
  // Without services, a request that got through would close its connection too. The count tells the two apart.
  expect(await counted('failed_logins')).toEqual([
    `{tenant="",mechanism="PLAIN",reason="out_of_order"} ${Math.ceil(attemptCount / 2)}`,
    `{tenant="",mechanism="",reason="out_of_order"} ${Math.floor(attemptCount / 2)}`,
  ]);
});

test('a request that is sent right behind a wrong password is not served', async () => {
  const { dial, callerOf } = await openDoor();
  const client = await dial();
  await client.send(SaslHandshake, 1, { mechanism: 'PLAIN' });
  const reply = client.send(SaslAuthenticate, 1, { authBytes: Buffer.from('\0acme/ann\0wrong') });
  const caller = callerOf(client);
  expect([(await reply).errorCode, await caller]).toEqual([ErrorCode.SaslAuthenticationFailed, 'closed']);
});

test.each(['PLAIN', ...SCRAM_MECHANISMS] as const)(
  '%s finds the tenant, and its refusals are all alike',
  async (mechanism) => {
    const { dial, loggedIn, callerOf, counted } = await openDoor();
    expect(await callerOf(await loggedIn({ ...ANN, mechanism }))).toBe('acme/ann');
    expect(await callerOf(await loggedIn({ ...ANN, mechanism, username: 'bob' }))).toBe('acme/bob');

    const names = ['ann', 'acme/nobody', 'other/ann', '_system/ann', 'default/ANONYMOUS', '/'];
    for (const change of [{ password: 'wrong' }, ...names.map((username) => ({ username }))]) {
      const client = await dial();
      expect(await tryLogIn(client, { ...ANN, mechanism, ...change })).toMatchObject({
        errorCode: ErrorCode.SaslAuthenticationFailed,
        errorMessage: `Authentication failed with SASL mechanism ${mechanism}: invalid credentials`,
      });
      await client.closed;
    }
    expect(await counted('failed_logins')).toEqual([
      `{tenant="acme",mechanism="${mechanism}",reason="wrong_password"} 1`,
      `{tenant="",mechanism="${mechanism}",reason="unknown_user"} ${names.length}`,
    ]);
  },
);

test('a refusal waits for the delay', async () => {
  const { dial, clock, counted } = await openDoor({ 'connection.failed.authentication.delay.ms': 100 });
  const answeredMs = tryLogIn(await dial(), { ...ANN, password: 'wrong' }).then(() => clock.monotonicMs());
  await vi.waitUntil(async () => (await counted('failed_logins')).length > 0, PATIENCE);
  await clock.advance(99);
  await dial();
  await clock.advance(1);
  expect(await answeredMs).toBe(100);
});

test('a token needs a live tenant, or a bare name, and a slash in its subject names no tenant', async () => {
  const { dial, loggedIn, callerOf } = await openDoor();
  expect(await callerOf(await loggedIn(tokenOf('other/eve', 'acme')))).toBe('acme/other/eve');
  expect(await callerOf(await loggedIn(tokenOf('bob')))).toBe('acme/bob');
  for (const token of [
    tokenOf('acme/ann'),
    tokenOf('ann', 'other'),
    tokenOf('a', '_system'),
    tokenOf('ANONYMOUS', 'default'),
    tokenOf('OPERATOR', 'acme'),
  ]) {
    expect(await tryLogIn(await dial(), token)).toMatchObject({
      errorCode: ErrorCode.SaslAuthenticationFailed,
      errorMessage:
        'Authentication failed with SASL mechanism OAUTHBEARER: invalid credentials {"status":"invalid_token"}',
    });
  }
});

test('after version 0 of the handshake, SASL travels in frames of its own', async () => {
  const { port } = await openDoor();
  const repliesTo = async (password: string, expectedBytes: number) => {
    const socket = connect(port, '127.0.0.1');
    const message = Buffer.from(`....\0acme/ann\0${password}`);
    message.writeInt32BE(message.length - 4);
    let received = Buffer.alloc(0);
    socket.on('data', (chunk) => {
      received = Buffer.concat([received, chunk]);
      if (received.length >= 4 + received.readInt32BE(0) + expectedBytes) socket.destroy();
    });
    const handshake = encodeRequestFrame(SaslHandshake, 0, { mechanism: 'PLAIN' }, 1);
    socket.write(Buffer.concat([handshake, message, encodeRequestFrame(Heartbeat, 0, {}, 2)]));
    await once(socket, 'close');
    return received.toString('hex', 4 + received.readInt32BE(0));
  };
  expect(await repliesTo('sesame', 14)).toBe(['00000000', '00000006', '00000002', '0000'].join(''));
  expect(await repliesTo('wrong', 14)).toBe('');
});

test('a session ends with its token or with the setting, unless the same user logs in again', async () => {
  const { dial, clock, loggedIn, callerOf, counted } = await openDoor({ 'connections.max.reauth.ms': 90_000 });
  const [byToken, byPassword, idle, turncoat] = [await dial(), await dial(), await loggedIn(), await loggedIn()];
  expect((await tryLogIn(byToken, tokenOf('eve', 'acme'))).sessionLifetimeMs).toBe(60_000);
  expect((await tryLogIn(byPassword, ANN)).sessionLifetimeMs).toBe(90_000);
  expect((await tryLogIn(turncoat, { ...ANN, username: 'bob' })).errorCode).toBe(ErrorCode.SaslAuthenticationFailed);

  await clock.advance(59_000);
  expect([await callerOf(byToken), await callerOf(turncoat)]).toEqual(['acme/eve', 'closed']);
  await clock.advance(1000);
  expect([await callerOf(byToken), await callerOf(byPassword)]).toEqual(['closed', 'acme/ann']);
  // A login that is begun and left gains no time.
  await byPassword.send(SaslHandshake, 1, { mechanism: 'PLAIN' });
  await clock.advance(30_000);
  expect([await callerOf(byPassword), await callerOf(await logIn(idle, ANN))]).toEqual(['closed', 'acme/ann']);
  expect(await counted('dropped_connections')).toEqual(['{tenant="acme",reason="session_expired"} 2']);
});

test('removing a user, its password or its tenant closes its connections, and no others', async () => {
  const { dial, store, loggedIn, callerOf } = await openDoor();
  const logins = [ANN, { ...ANN, username: 'bob' }, tokenOf('eve', 'acme'), tokenOf('zoe', 'acme')];
  const clients = await Promise.all(logins.map(loggedIn));
  const openCount = async () =>
    (await Promise.all(clients.map(callerOf))).map((caller) => Number(caller !== 'closed')).join('');

  store('acme', 'users/eve', { id: 'eve', credentials: {} });
  store('acme', 'users/ann', { id: 'ann', isAdmin: true, credentials });
  expect(await openCount()).toBe('1111');
  store('acme', 'users/ann', { id: 'another ann', credentials });
  expect(await openCount()).toBe('0111');
  store('acme', 'users/bob', { id: 'bob', credentials: {} });
  expect(await openCount()).toBe('0011');
  store('acme', 'users/eve', undefined);
  expect(await openCount()).toBe('0001');
  store('acme', 'tenant', { id: 'acme', isDeleting: true });
  expect(await openCount()).toBe('0000');
  expect((await tryLogIn(await dial(), ANN)).errorCode).toBe(ErrorCode.SaslAuthenticationFailed);
});

test('a user who is removed in the middle of SCRAM does not get in', async () => {
  const { dial, store } = await openDoor();
  const client = await dial();
  const send = client.send.bind(client);
  let requestCount = 0;
  client.send = (codec, version, request) => {
    if (++requestCount === 3) store('acme', 'users/ann', undefined);
    return send(codec, version, request);
  };
  const { errorCode } = await tryLogIn(client, { ...ANN, mechanism: 'SCRAM-SHA-512' });
  expect([requestCount, errorCode]).toEqual([3, ErrorCode.SaslAuthenticationFailed]);
});

test('without the metadata lease a login is hung up on, so that the client tries again', async () => {
  const { state, loggedIn, counted } = await openDoor();
  state.holdsLease = false;
  await expect(loggedIn()).rejects.toThrow(ConnectionClosedError);
  expect(await counted('failed_logins')).toEqual(['{tenant="",mechanism="PLAIN",reason="lease_expired"} 1']);
});

test('strangers are bounded in time, in size and in requests', async () => {
  const { dial, clock, loggedIn, callerOf, counted } = await openDoor();
  const [slow, large, chatty, known] = [await dial(), await dial(), await dial(), await loggedIn()];
  large.sendRaw(Buffer.from('00010001', 'hex'));
  const replies = await Promise.allSettled(Array.from({ length: 20 }, () => chatty.send(ApiVersions, 0, {})));
  expect(replies.at(-1)?.status).toBe('rejected');
  await large.closed;

  await clock.advance(10_000);
  await slow.send(ApiVersions, 0, {});
  await clock.advance(1000);
  await slow.closed;
  await known.send(Heartbeat, 3, {
    groupId: 'g'.repeat(30_000),
    memberId: 'm'.repeat(30_000),
    groupInstanceId: 'i'.repeat(30_000),
  });
  expect(await callerOf(known)).toBe('acme/ann');
  expect(await counted('dropped_connections')).toEqual(['{tenant="",reason="login_timeout"} 1']);
});

test.each([{ 'max.unauthenticated.connections': 2 }, { 'max.connections': 3 }])(
  'strangers give way under %o',
  async (limit) => {
    const { dial, loggedIn, callerOf, counted } = await openDoor(limit);
    const known = await loggedIn();
    const [oldest, second] = [await dial(), await dial()];
    const newcomer = await loggedIn();

    await oldest.closed;
    expect([await callerOf(known), await callerOf(newcomer), await callerOf(await logIn(second, ANN))]).toEqual(
      Array(3).fill('acme/ann'),
    );
    expect(await counted('dropped_connections')).toEqual(['{tenant="",reason="crowded_out"} 1']);
  },
);

/** Lets the door's seconds go by until `check` passes. The quotas have a clock of their own, which stands still. */
function sweepUntil(clock: ManualClock, check: () => unknown, stepMs = 1000): Promise<unknown> {
  return vi.waitFor(() => clock.advance(stepMs).then(check), { ...PATIENCE, interval: 5 });
}

test('a user that trickles a request, or does not read its replies, loses its connection in time', async () => {
  const { clock, port, loggedIn, counted } = await openDoor({ 'connections.max.idle.ms': 100_000 });
  const trickler = await loggedIn();
  trickler.sendRaw(Buffer.from('00100000', 'hex'));
  await sweepUntil(
    clock,
    () => {
      trickler.sendRaw(Buffer.of(0));
      expect(trickler.isOpen).toBe(false);
    },
    10_000,
  );
  expect(await counted('dropped_connections')).toEqual(['{tenant="acme",reason="idle"} 1']);

  const deaf = connect(port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => void deaf.destroy());
  deaf.write(encodeRequestFrame(SaslHandshake, 1, { mechanism: 'PLAIN' }, 0));
  deaf.write(encodeRequestFrame(SaslAuthenticate, 2, { authBytes: Buffer.from('\0acme/ann\0sesame') }, 0));
  await vi.waitFor(async () => expect(await counted('logins')).toEqual([expect.stringMatching(/ 2$/)]), PATIENCE);
  deaf.write(Buffer.concat(Array<Buffer>(100_000).fill(encodeRequestFrame(ApiVersions, 0, {}, 0))));
  await vi.waitFor(
    async () => {
      await clock.advance(30_000);
      expect(await counted('dropped_connections')).toContain('{tenant="acme",reason="not_reading"} 1');
    },
    { timeout: 100_000 },
  );
}, 150_000);

async function openDoorInDebt() {
  const door = await openDoor();
  const client = await door.loggedIn();
  door.quotas.configure({ 'produce.bytes': 1 });
  const meter = door.quotas.meter(0);
  meter.take('produce.bytes', 1e9);
  return { ...door, client, meter };
}

test('produces that wait for a quota are refused for the sake of a heartbeat that arrives behind them', async () => {
  const { clock, client, meter, produces, callerOf } = await openDoorInDebt();
  const hold = vi.spyOn(meter.lines.produce, 'join');
  const replies = Promise.all([1, 2, 3].map(() => client.send(Produce, 9, { acks: -1 })));
  await vi.waitFor(() => expect(hold).toHaveBeenCalled(), PATIENCE);
  let caller: string | undefined;
  void callerOf(client).then((named) => (caller = named));
  await sweepUntil(clock, () => expect(caller).toBe('acme/ann'));
  await replies;
  // No wait ran out: their timers are on the quotas' clock.
  expect([produces, hold.mock.calls.length]).toEqual([Array(3).fill('refused'), 1]);
});

test.each([
  [-1, []],
  [0, ['{tenant="acme",reason="abandoned"} 1']],
])('a connection whose produce with acks=%i waits is closed after its client has left', async (acks, drops) => {
  const { clock, client, meter, produces, counted } = await openDoorInDebt();
  const hold = vi.spyOn(meter.lines.produce, 'join');
  client.sendOneWay(Produce, 9, { acks });
  await vi.waitFor(() => expect(hold).toHaveBeenCalled(), PATIENCE);
  client.close();
  await sweepUntil(clock, () => expect(meter.counts.connections).toBe(0));
  expect([produces, await counted('dropped_connections')]).toEqual([[], drops]);
});

test('what a client sent with acks=0 before it left is appended if its turn comes soon', async () => {
  const { clock, client, meter, quotas, produces } = await openDoorInDebt();
  const [hold, lingers] = [vi.spyOn(meter.lines.produce, 'join'), vi.spyOn(Connection.prototype, 'lingers')];
  onTestFinished(() => lingers.mockRestore());
  client.sendRaw(Buffer.concat([1, 2, 3].map(() => encodeRequestFrame(Produce, 9, { acks: 0 }, 0))));
  await vi.waitFor(() => expect(hold).toHaveBeenCalled(), PATIENCE);
  client.close();
  await clock.advance(1000);
  await vi.waitFor(() => expect(lingers).toHaveReturnedWith(true), PATIENCE);
  quotas.configure(undefined);
  await quotas.clock.settle();
  await vi.waitFor(() => expect(meter.counts.connections).toBe(0), PATIENCE);
  expect(produces).toEqual(Array(3).fill('appended'));
});

test("a login is answered in its tenant's turn", async () => {
  const { clock, scheduler, loggedIn } = await openDoor();
  const share = scheduler.shareOf('acme');
  await scheduler.shareOf('quiet').run('plain', () => {});
  await share.run('plain', () => share.charge(100));
  scheduler.strained({ tenant: 'quiet', pace: 0 }, false);
  share.charge(100);
  let isAnswered = false;
  const login = loggedIn().then(() => (isAnswered = true));
  await vi.waitFor(() => expect(share.lanes.size).toBe(1), PATIENCE);
  expect(isAnswered).toBe(false);
  await clock.advance(1000);
  await login;
});
