import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Waiter } from './line.js';
import { fairShare, HUNGRY } from './shared-rate.js';
import { QuotaCluster, TENANT } from './testing/quota-cluster.js';

const RUNS = { seed: 6, numRuns: 25 };
const LIMIT = 1_000_000;

interface Habit {
  readonly nodeId: number;
  readonly requestBytes: number;
  /** Between one request and the next. */
  readonly gapMs: number;
  readonly heedsThrottle: boolean;
}

/** A connection that produces for ever, one request at a time. */
class Client implements Waiter {
  sentBytes = 0;
  throttleCount = 0;
  isStopped = false;

  constructor(
    private readonly cluster: QuotaCluster,
    readonly habit: Habit,
  ) {
    this.offer();
  }

  released(): void {
    if (this.isStopped) return;
    const { nodeId, requestBytes, gapMs, heedsThrottle } = this.habit;
    const meter = this.cluster.meter(nodeId);
    meter.take('produce.bytes', requestBytes);
    this.sentBytes += requestBytes;
    const throttleMs = meter.debt(['produce.bytes'])?.waitMs ?? 0;
    if (throttleMs > 0) this.throttleCount++;
    this.cluster.clock.after(gapMs + (heedsThrottle ? throttleMs : 0), () => this.offer());
  }

  private offer(): void {
    const line = this.cluster.meter(this.habit.nodeId).lines.produce;
    if (line.blockedBy() === undefined) this.released();
    else line.join(this, 1e9);
  }
}

const flood = (nodeId: number): Habit => ({ nodeId, requestBytes: 50_000, gapMs: 2, heedsThrottle: false });

function limited(nodeCount: number): QuotaCluster {
  const cluster = new QuotaCluster(nodeCount);
  cluster.configure({ 'produce.bytes': LIMIT });
  return cluster;
}

/** Each client's bytes a second, as a share of the limit. */
async function sharesOver(cluster: QuotaCluster, clients: readonly Client[], durationMs: number): Promise<number[]> {
  const before = clients.map(({ sentBytes }) => sentBytes);
  await cluster.clock.advance(durationMs);
  return clients.map(({ sentBytes }, at) => ((sentBytes - before[at]!) * 1000) / durationMs / LIMIT);
}

async function expectShare(cluster: QuotaCluster, clients: Client[], share: number, durationMs = 3000): Promise<void> {
  const measured = sum(await sharesOver(cluster, clients, durationMs));
  expect(Math.abs(measured / share - 1), `measured ${measured}`).toBeLessThan(0.08);
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

const anyHabit = fc.record({
  nodeId: fc.nat(4),
  requestBytes: fc.integer({ min: 10_000, max: 200_000 }),
  gapMs: fc.oneof(fc.integer({ min: 2, max: 30 }), fc.integer({ min: 30, max: 2000 })),
  heedsThrottle: fc.boolean(),
});

test('fair shares meet every claim or use the whole limit, and never more', () => {
  const claim = fc.oneof(fc.nat(LIMIT), fc.constant(HUNGRY));
  const property = fc.property(fc.array(claim, { minLength: 1, maxLength: 9 }), (claims) => {
    const shares = claims.map((own, at) => fairShare(LIMIT, own, claims.toSpliced(at, 1)));
    expect(sum(shares)).toBeCloseTo(Math.min(LIMIT, sum(claims)), 3);
    for (const [at, share] of shares.entries())
      if (share < claims[at]!) expect(share).toBeCloseTo(Math.max(...shares), 3);
  });
  fc.assert(property, { ...RUNS, numRuns: 500 });
});

test('a tenant that floods gets its quota, however its clients are spread and whatever the others do', async () => {
  const property = fc.asyncProperty(
    fc.array(anyHabit, { maxLength: 6 }),
    fc.boolean(),
    async (habits, heedsThrottle) => {
      const cluster = limited(5);
      const clients = [{ ...flood(0), heedsThrottle }, ...habits].map((habit) => new Client(cluster, habit));
      await cluster.clock.advance(1500);
      await expectShare(cluster, clients, 1, 10_000);
    },
  );
  await fc.assert(property, RUNS);
});

test("after a rest, the burst is one second's quota and one request for each node", async () => {
  const property = fc.asyncProperty(
    fc.subarray([0, 1, 2, 3, 4], { minLength: 1 }),
    fc.nat(4),
    fc.nat(7000),
    async (nodeIds, earlier, restMs) => {
      const cluster = limited(5);
      cluster.meter(earlier).take('produce.bytes', 1000);
      await cluster.clock.advance(restMs);
      const clients = [...nodeIds, ...nodeIds].map((nodeId) => new Client(cluster, flood(nodeId)));
      const [seconds, requests] = [2, (nodeIds.length * flood(0).requestBytes) / LIMIT];
      // The 0.2 is what the nodes let through before they have heard from each other.
      expect(seconds * sum(await sharesOver(cluster, clients, seconds * 1000))).toBeLessThan(
        seconds + 1 + requests + 0.2,
      );
    },
  );
  await fc.assert(property, RUNS);
});

test('a tenant below its quota on one node of many is not throttled', async () => {
  const cluster = limited(9);
  const client = new Client(cluster, { nodeId: 0, requestBytes: 80_000, gapMs: 100, heedsThrottle: true });
  await cluster.clock.advance(2000);
  const { throttleCount } = client;
  await expectShare(cluster, [client], 0.8);
  expect(client.throttleCount).toBe(throttleCount);
});

test('a light node gets all that it asks for, and floods divide the rest equally', async () => {
  const cluster = limited(3);
  const light = { nodeId: 2, requestBytes: 2000, gapMs: 20, heedsThrottle: false };
  const clients = [flood(0), flood(1), flood(1), light].map((habit) => new Client(cluster, habit));
  await cluster.clock.advance(1500);
  expect(await sharesOver(cluster, clients, 10_000)).toEqual(
    [0.45, 0.225, 0.225, 0.1].map((share) => expect.closeTo(share, 1.5)),
  );
});

test('requests larger than a second of the quota pass, at the right rate', async () => {
  const cluster = limited(3);
  const clients = [0, 0, 1].map((nodeId) => new Client(cluster, { ...flood(nodeId), requestBytes: 2.5 * LIMIT }));
  await cluster.clock.advance(1000);
  await expectShare(cluster, clients, 1, 60_000);
});

test('a change of the quota, and a shift of the load, are followed within a second', async () => {
  const cluster = limited(3);
  const clients = [0, 1].map((nodeId) => new Client(cluster, { ...flood(nodeId), requestBytes: 10_000 }));
  for (const share of [3, 0.5, 1]) {
    await cluster.clock.advance(500);
    cluster.configure({ 'produce.bytes': share * LIMIT });
    await cluster.clock.advance(500);
    await expectShare(cluster, clients, share, 1000);
  }
  for (const client of clients) client.isStopped = true;
  const moved = new Client(cluster, flood(2));
  await cluster.clock.advance(1000);
  await expectShare(cluster, [moved], 1, 2000);
});

test.each([true, false])('nodes that cannot reach each other stay within the quota (noticed: %s)', async (isKnown) => {
  const cluster = limited(3);
  const clients = [new Client(cluster, flood(0))];
  await cluster.clock.advance(2000);
  cluster.isCut = (from, to) => from === 2 || to === 2;
  cluster.isCutKnown = isKnown;
  clients.push(new Client(cluster, flood(2)));
  await cluster.clock.advance(1500);
  expect(sum(await sharesOver(cluster, clients, 3000))).toBeLessThan(1.05);

  cluster.isCut = () => false;
  await cluster.clock.advance(1500);
  await expectShare(cluster, clients, 1);
});

test('a tenant at rest causes no messages, and without quotas there is no timer', async () => {
  const cluster = new QuotaCluster(3);
  cluster.meter(0).add('connections', 1);
  cluster.ledgers[0]!.configure(TENANT, undefined);
  expect(cluster.clock.timerCount).toBe(0);

  cluster.storedBytes[1] = 500;
  cluster.configure({ 'produce.bytes': LIMIT, 'storage.bytes': 1000, connections: 5 });
  cluster.meter(0).take('produce.bytes', LIMIT);
  await cluster.clock.advance(10_000);
  const { bulletinCount } = cluster;
  await cluster.clock.advance(10_000);
  expect(cluster.bulletinCount).toBe(bulletinCount);
  expect([cluster.meter(2).usage('storage.bytes'), cluster.meter(2).usage('connections')]).toEqual([500, 1]);

  cluster.configure(undefined);
  await cluster.clock.advance(1000);
  expect(cluster.clock.timerCount).toBe(0);
});

test('counts add up over the nodes, through lost bulletins and a restart', async () => {
  const cluster = new QuotaCluster(3);
  const limits = { 'storage.bytes': 1000, connections: 2, 'producer.ids': 2 };
  cluster.configure(limits);
  cluster.isCutKnown = false;
  cluster.isCut = () => true;
  for (const nodeId of [0, 1]) {
    cluster.meter(nodeId).add('connections', 1);
    expect([7, 7 + nodeId].map((id) => cluster.meter(nodeId).checkBatch(id))).toEqual([undefined, undefined]);
  }
  await cluster.clock.advance(300);
  cluster.isCut = () => false;
  await cluster.clock.advance(1500);
  expect(cluster.meter(2).checkRoom('connections')).toContain('connections=2');
  expect([7, 8, -1, 9].map((id) => cluster.meter(2).checkBatch(id))).toEqual([
    undefined,
    undefined,
    undefined,
    expect.stringContaining('producer.ids=2'),
  ]);

  cluster.storedBytes.fill(400);
  cluster.restart(0);
  cluster.configure(limits);
  await cluster.clock.advance(2000);
  expect(cluster.meter(2).checkRoom('connections')).toBeUndefined();
  expect([cluster.meter(0).usage('connections'), cluster.meter(0).usage('producer.ids')]).toEqual([1, 2]);
  expect(cluster.meter(0).checkBatch(7)).toContain('storage.bytes=1KB');
});

test('a producer id makes room after 15 quiet minutes', () => {
  const { producers } = new QuotaCluster(1).meter(0);
  expect([producers.admit(1, 2, 0), producers.admit(2, 2, 0), producers.admit(1, 2, 600_000)]).toEqual([
    true,
    true,
    true,
  ]);
  producers.expire(899_000);
  expect(producers.admit(3, 2, 899_000)).toBe(false);
  producers.expire(900_000);
  expect([producers.admit(3, 2, 900_000), producers.all(900_000).map(([id]) => id)]).toEqual([true, [1, 3]]);
});

test('broken links keep no producer id alive', async () => {
  const cluster = new QuotaCluster(2);
  cluster.configure({ 'producer.ids': 1 });
  cluster.meter(0).checkBatch(7);
  await cluster.clock.advance(600_000);
  cluster.isCut = () => true;
  await cluster.clock.advance(1000);
  cluster.isCut = () => false;
  await cluster.clock.advance(290_000);
  const counts = () => [0, 1].map((nodeId) => cluster.meter(nodeId).usage('producer.ids'));
  expect(counts()).toEqual([1, 1]);
  await cluster.clock.advance(10_000);
  expect(counts()).toEqual([0, 0]);
});

test('producer ids are forgotten with their quota', () => {
  const cluster = new QuotaCluster(1);
  cluster.configure({ 'producer.ids': 1 });
  cluster.meter(0).checkBatch(7);
  cluster.configure(undefined);
  cluster.configure({ 'producer.ids': 1 });
  expect(cluster.meter(0).checkBatch(8)).toBeUndefined();
});

test('stored bytes never count twice while their leader changes', async () => {
  const property = fc.asyncProperty(fc.nat(500), fc.nat(500), async (skewMs, movedMs) => {
    const cluster = new QuotaCluster(3);
    cluster.storedBytes.splice(0, 3, 600, 0, 100);
    // The nodes take their censuses at different times.
    for (const ledger of cluster.ledgers) {
      ledger.configure(TENANT, { 'storage.bytes': 1000 });
      await cluster.clock.advance(skewMs);
    }
    await cluster.clock.advance(1000 + movedMs);
    cluster.storedBytes.splice(0, 2, 0, 600);
    const usages = () => [0, 1, 2].map((nodeId) => cluster.meter(nodeId).usage('storage.bytes'));
    for (let step = 0; step < 100; step++) {
      await cluster.clock.advance(20);
      expect(Math.max(...usages())).toBeLessThanOrEqual(700);
    }
    expect(usages()).toEqual([700, 700, 700]);
  });
  await fc.assert(property, RUNS);
});

test('a peer that does not answer is sent everything once for each timeout', async () => {
  const cluster = new QuotaCluster(2);
  cluster.configure({ connections: 1000 });
  await cluster.clock.advance(500);
  cluster.isCutKnown = false;
  cluster.isCut = () => true;
  cluster.completeCount = 0;
  cluster.clock.every(100, () => cluster.meter(0).add('connections', 1));
  await cluster.clock.advance(10_000);
  expect(cluster.completeCount).toBeGreaterThan(0);
  expect(cluster.completeCount).toBeLessThanOrEqual(10);
});

test('a debt of request time ends 10 s after the flood that made it, and a debt of bytes is paid in full', async () => {
  const cluster = new QuotaCluster(1);
  cluster.configure({ 'request.time': 10, 'produce.bytes': 10 });
  const meter = cluster.meter(0);
  for (const name of ['request.time', 'produce.bytes'] as const) meter.take(name, 1000);
  await cluster.clock.advance(9000);
  expect(meter.debt(['request.time'])).toBeDefined();
  await cluster.clock.advance(1000);
  expect(meter.debt(['request.time'])).toBeUndefined();
  expect(meter.debt(['produce.bytes'])?.waitMs).toBeGreaterThan(80_000);
});

test.each([
  [1, 1, true],
  [2, 1, false],
  [2, 2, true],
  [3, 2, false],
])('priority %i under disk pressure %i loses its burst: %s', async (priority, pressure, isLost) => {
  const cluster = new QuotaCluster(1);
  cluster.configure({ 'produce.bytes': LIMIT, priority });
  const isInDebtAfterBurst = async (level: number) => {
    cluster.ledgers[0]!.setPressure(level);
    await cluster.clock.advance(3000);
    cluster.meter(0).take('produce.bytes', LIMIT / 2);
    return cluster.meter(0).debt(['produce.bytes']) !== undefined;
  };
  expect([await isInDebtAfterBurst(pressure), await isInDebtAfterBurst(0)]).toEqual([isLost, false]);
});
