import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Metrics } from '../../telemetry/metrics.js';
import { Priority, type Quotas } from '../quotas/definitions.js';
import { FLIGHT_PERIOD_MS } from './flight.js';
import type { Lane } from './lanes.js';
import { PRESENCE_MS, REST_MS_MAX, SLICE_MS, WINDOW_BYTES_MAX, WINDOW_BYTES_MIN } from './scheduler.js';
import { LoopClock, testScheduler } from './testing/test-scheduler.js';

const MIB = 1024 * 1024;

function rig(quotas: Record<string, Quotas> = {}) {
  const [clock, metrics] = [new LoopClock(), new Metrics()];
  const timedMs: Record<string, number> = {};
  const scheduler = testScheduler({
    clock,
    metrics,
    quotasOf: (tenant) => quotas[tenant],
    timed: (tenant, durationMs) => (timedMs[tenant] = (timedMs[tenant] ?? 0) + durationMs),
  });
  /** Calls `done` with how long the request waited. */
  const ask = (tenant: string, lane: Lane, costMs: number, done: (waitedMs: number) => void = () => {}) => {
    const [share, sinceMs] = [scheduler.shareOf(tenant), clock.nowMs];
    const contender = {
      granted() {
        if (!share.admits(contender, lane)) return;
        const waitedMs = clock.nowMs - sinceMs;
        share.begin();
        clock.nowMs += costMs;
        share.end();
        done(waitedMs);
      },
    };
    contender.granted();
    return contender;
  };
  /** Connections that each send again as soon as they are served. */
  const flood = (tenant: string, connectionCount: number, costMs: number) => {
    const served = { ms: 0, waitedMs: 0 };
    const send = (): void =>
      clock.defer(() =>
        ask(tenant, 'bulk', costMs, (waitedMs) => {
          served.ms += costMs;
          served.waitedMs += waitedMs;
          send();
        }),
      );
    for (let count = 0; count < connectionCount; count++) send();
    return served;
  };
  const trickle = (tenant: string, lane: Lane, latencyMs?: () => number) => {
    const waitsMs: number[] = [];
    const timer = clock.every(10, () => {
      ask(tenant, lane, 0.05, (waitedMs) => waitsMs.push(waitedMs));
      if (latencyMs !== undefined) scheduler.shareOf(tenant).probed(latencyMs(), clock.nowMs);
    });
    return { waitsMs, timer };
  };
  /** How many produces of this size start before one has to wait, if none is answered. */
  const fill = (tenant: string, sizeBytes: number, countMax: number) => {
    const share = scheduler.shareOf(tenant);
    const started = { count: 0 };
    for (let count = 0; count < countMax; count++)
      ask(tenant, 'bulk', 0, () => {
        share.depart(sizeBytes, clock.nowMs);
        started.count++;
      });
    return started;
  };
  return { clock, metrics, scheduler, timedMs, ask, flood, trickle, fill };
}

test('a tenant alone never waits and needs no timer, beside strangers and the canary too', () => {
  const { clock, scheduler, ask, fill } = rig();
  let servedCount = 0;
  for (let count = 0; count < 1000; count++) ask('loud', 'bulk', 3, () => servedCount++);
  expect([servedCount, fill('loud', MIB, 500).count, clock.wakeCount]).toEqual([1000, 500, 0]);
  for (const other of ['', '_canary']) ask(other, 'plain', 0.1);
  expect([fill('loud', MIB, 500).count, scheduler.shareOf('loud').stepBytesMax]).toEqual([500, Infinity]);
});

test('busy tenants divide the whole node by weight, whatever their connections and the size of their requests', () => {
  const tenant = fc.record({
    weight: fc.integer({ min: 1, max: 5 }),
    connectionCount: fc.integer({ min: 8, max: 40 }),
    costMs: fc.constantFrom(0.2, 0.5, 1, 3),
  });
  const property = fc.property(fc.array(tenant, { minLength: 2, maxLength: 4 }), (tenants) => {
    const { clock, flood } = rig(Object.fromEntries(tenants.map(({ weight }, at) => [`t${at}`, { weight }])));
    const floods = tenants.map(({ connectionCount, costMs }, at) => flood(`t${at}`, connectionCount, costMs));
    clock.runFor(1500);
    for (const served of floods) served.ms = 0;
    clock.runFor(3000);
    const total = tenants.reduce((sum, { weight }) => sum + weight, 0);
    for (const [at, { weight }] of tenants.entries())
      expect(Math.abs(floods[at]!.ms / 3000 - weight / total)).toBeLessThan(0.03);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a quiet tenant does not wait for a flood, whose turns are short and which gets the rest of the node', () => {
  const property = fc.property(fc.integer({ min: 1, max: 200 }), fc.constantFrom(0.05, 0.4, 2), (count, costMs) => {
    const { clock, flood, trickle } = rig();
    const [served, { waitsMs }] = [flood('loud', count, costMs), trickle('quiet', 'bulk')];
    clock.runFor(500);
    served.ms = clock.longestTurnMs = 0;
    clock.runFor(1000);
    expect(Math.max(...waitsMs)).toBe(0);
    expect(clock.longestTurnMs).toBeLessThan(2 * (SLICE_MS + costMs) + 0.1);
    expect(served.ms).toBeGreaterThan(980);
  });
  fc.assert(property, { seed: 2, numRuns: 20 });
});

test("a heartbeat passes its own tenant's flood, even after a request that took a minute", () => {
  const { clock, scheduler, flood, trickle } = rig();
  let latencyMs = 1;
  trickle('quiet', 'bulk', () => latencyMs);
  flood('loud', 500, 1);
  clock.runFor(1000);
  latencyMs = 50;
  const { waitsMs } = trickle('loud', 'urgent');
  clock.runFor(1000);
  expect(Math.max(...waitsMs)).toBeLessThan(30);
  scheduler.shareOf('loud').charge(60_000);
  const countBefore = waitsMs.length;
  clock.runFor(REST_MS_MAX + 30);
  expect(waitsMs.length).toBeGreaterThan(countBefore);
});

test('late writes slow a flood to the least pace, and it speeds up once they are on time or their tenant has gone', () => {
  const { clock, scheduler, flood, trickle } = rig();
  let latencyMs = 1;
  const [served, { timer }] = [flood('loud', 10, 1), trickle('quiet', 'bulk', () => latencyMs)];
  const shareOver = (durationMs: number) => {
    served.ms = 0;
    clock.runFor(durationMs);
    return served.ms / durationMs;
  };
  expect(shareOver(1000)).toBeGreaterThan(0.98);
  latencyMs = 100;
  shareOver(200);
  expect(shareOver(1000)).toBeCloseTo(0.2, 1);
  latencyMs = 1;
  shareOver(4000);
  expect(shareOver(1000)).toBeGreaterThan(0.98);
  timer.cancel();
  shareOver(PRESENCE_MS + 200);
  expect(scheduler.shareOf('loud').stepBytesMax).toBe(Infinity);
});

test("late writes slow nobody but another tenant, and a peer's complaint counts as one", () => {
  const { clock, scheduler, flood } = rig();
  const served = flood('loud', 10, 1);
  const complaints = clock.every(20, () => scheduler.strained({ tenant: 'loud', pace: 0 }, true));
  clock.runFor(1000);
  expect([scheduler.governor.pace, served.waitedMs]).toEqual([1, 0]);
  complaints.cancel();
  clock.every(20, () => scheduler.strained({ tenant: 'quiet', pace: 0 }, true));
  clock.runFor(1000);
  expect(scheduler.governor.pace).toBeCloseTo(0.2, 1);
  expect(served.waitedMs).toBeGreaterThan(0);
});

test('with company, bytes in flight are bounded until they arrive or are taken to have stalled', () => {
  const { clock, scheduler, ask, fill } = rig();
  ask('quiet', 'plain', 0);
  const started = fill('loud', MIB, 100);
  let isFetchServed = false;
  ask('loud', 'plain', 0, () => (isFetchServed = true));
  clock.runFor(10);
  expect([started.count, isFetchServed]).toEqual([WINDOW_BYTES_MAX / MIB, true]);
  scheduler.shareOf('loud').arrive(MIB, 0);
  clock.runFor(10);
  expect(started.count).toBe(WINDOW_BYTES_MAX / MIB + 1);
  clock.runFor(2 * FLIGHT_PERIOD_MS);
  expect(started.count).toBe((2 * WINDOW_BYTES_MAX) / MIB + 1);
});

test.each([
  [0, [false, false, false]],
  [1, [true, false, false]],
  [2, [true, true, false]],
])('at disk pressure %i, low, normal and high priority are cut back: %j', (pressure, expected) => {
  const counts = Object.values(Priority).map((priority) => {
    const { scheduler, fill } = rig({ only: { priority } });
    scheduler.setPressure(pressure);
    return fill('only', WINDOW_BYTES_MIN / 2, 100).count;
  });
  expect(counts).toEqual(expected.map((isCut) => (isCut ? 2 : 100)));
});

test('work on another thread holds back bulk work, and counts as request time', async () => {
  const { clock, scheduler, timedMs, ask, fill } = rig({ loud: { 'request.time': 100 } });
  ask('quiet', 'plain', 1);
  let finish!: () => void;
  const inflating = scheduler.shareOf('loud').aside(new Promise<void>((resolve) => (finish = resolve)));
  const started = fill('loud', 1, 1);
  clock.runFor(700);
  expect(started.count).toBe(0);
  finish();
  await inflating;
  clock.runFor(1);
  expect([started.count, timedMs]).toEqual([1, { loud: 700 }]);
});

test('a weight changes live', () => {
  const quotas: Record<string, Quotas> = {};
  const { clock, scheduler, flood } = rig(quotas);
  const [first, second] = [flood('a', 10, 1), flood('b', 10, 1)];
  clock.runFor(1000);
  quotas.b = { weight: 3 };
  scheduler.reconfigure('b');
  first.ms = second.ms = 0;
  clock.runFor(2000);
  expect(second.ms / first.ms).toBeCloseTo(3, 0);
});

test('all work that is not withdrawn is done once, and its delay is counted for its tenant', async () => {
  const step = fc.record({
    tenant: fc.constantFrom('a', 'b', 'c', ''),
    lane: fc.constantFrom<Lane>('urgent', 'plain', 'bulk'),
    costMs: fc.constantFrom(0, 0.3, 30),
    sizeBytes: fc.constantFrom(0, 10 * MIB),
    pauseMs: fc.constantFrom(0, 0, 1, 200),
    isWithdrawn: fc.boolean(),
    isStrained: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 80, size: 'max' }), async (steps) => {
    const { clock, scheduler, ask } = rig();
    const [doneCounts, expected] = [steps.map(() => 0), steps.map(() => 1)];
    let waitedMs = 0;
    for (const [at, { tenant, lane, costMs, sizeBytes, pauseMs, isWithdrawn, isStrained }] of steps.entries()) {
      const share = scheduler.shareOf(tenant);
      const contender = ask(tenant, lane, costMs, (ms) => {
        doneCounts[at]!++;
        if (tenant === 'a') waitedMs += ms;
        share.depart(sizeBytes, clock.nowMs);
      });
      if (isWithdrawn && doneCounts[at] === 0) expected[at] = 0;
      if (isWithdrawn) share.withdraw(contender);
      if (isStrained) scheduler.strained({ tenant: 'far', pace: 0.3 }, true);
      clock.runFor(pauseMs);
    }
    clock.runFor(30_000);
    expect(doneCounts).toEqual(expected);
    expect(scheduler.shareOf('a').cells.delaySeconds.value).toBeCloseTo(waitedMs / 1000);
    await expect(scheduler.shareOf('a').run('bulk', () => 'done')).resolves.toBe('done');
  });
  await fc.assert(property, { seed: 3, numRuns: 200 });
});

test('logins go on at full speed while busy tenants rest', () => {
  const { clock, flood, trickle } = rig();
  let latencyMs = 1;
  trickle('quiet', 'bulk', () => latencyMs);
  const [loud, logins] = [flood('loud', 10, 1), flood('', 100, 0.2)];
  clock.runFor(500);
  latencyMs = 100;
  clock.runFor(500);
  loud.ms = logins.ms = 0;
  clock.runFor(1000);
  expect(loud.ms / 1000).toBeCloseTo(0.2, 1);
  expect(logins.ms).toBeGreaterThan(700);
});

/** Of the node, in the second half of two minutes beside a tenant that writes 100 times a second. */
function floodShareBeside(latencyOf: (draw: number, pace: number, nowMs: number) => number): number {
  const { clock, scheduler, flood, trickle } = rig();
  const draws = fc.sample(fc.noBias(fc.nat(9999)), { seed: 4, numRuns: 12_500 });
  const served = flood('loud', 4, 5);
  trickle('quiet', 'bulk', () => latencyOf(draws.pop()! / 10_000, scheduler.governor.pace, clock.nowMs));
  clock.runFor(60_000);
  served.ms = 0;
  clock.runFor(60_000);
  return served.ms / 60_000;
}

test.each<[string, (draw: number) => number]>([
  ['a disk that syncs in 5 to 10 ms, and is often in the midst of it', (draw) => 5 + 15 * draw],
  ['partitions of which half commit in a distant zone', (draw) => (draw < 0.5 ? 1 : 60 + 10 * draw)],
  ['a follower that stalls one write in twenty', (draw) => (draw < 0.05 ? 200 : 1)],
  ['a disk with a long tail', (draw) => 2 - 4 * Math.log(1 - draw)],
])('latency that slowing does not cure costs a busy tenant little: %s', (_cause, latencyOf) => {
  expect(floodShareBeside(latencyOf)).toBeGreaterThan(0.85);
});

test('latency that slowing cures is never excused, and an excuse ends with its cause', () => {
  const underLoad = (pace: number) => (pace > 0.4 ? 20 : 1);
  expect(floodShareBeside((_draw, pace, nowMs) => (nowMs < 1000 ? 1 : underLoad(pace)))).toBeLessThan(0.45);
  const recovering = (draw: number, pace: number, nowMs: number) =>
    nowMs < 20_000 && draw < 0.5 ? 100 : nowMs < 50_000 ? 1 : underLoad(pace);
  expect(floodShareBeside(recovering)).toBeLessThan(0.45);
});

test('a slow start does not excuse the flood that follows it', () => {
  const latencyOf = (draw: number, pace: number, nowMs: number) =>
    nowMs > 1000 && nowMs < 8000 ? 1 + 40 * draw : pace > 0.4 && nowMs > 1000 ? 10 : 1;
  expect(floodShareBeside(latencyOf)).toBeLessThan(0.45);
});

test('the rare late writes of many peers do not add up', () => {
  const { clock, scheduler, flood } = rig();
  flood('loud', 10, 1);
  clock.every(20, () => scheduler.strained({ tenant: 'quiet', pace: 0.7 }, true));
  clock.runFor(1000);
  expect(scheduler.governor.pace).toBeCloseTo(0.7, 1);
});

test("a write that its own tenant's work made late slows nobody", () => {
  const { clock, scheduler, ask, flood } = rig();
  const share = scheduler.shareOf('sly');
  flood('loud', 10, 1);
  share.probed(1, clock.nowMs);
  clock.every(100, () => {
    const { usedMs } = share;
    ask('sly', 'plain', 8, () => share.probed(9, clock.nowMs, usedMs));
  });
  clock.runFor(2000);
  expect(scheduler.governor.pace).toBe(1);
});
