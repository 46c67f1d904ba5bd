import { expect, test } from 'vitest';
import { encodeRequestFrame } from '../../scripts/cluster/wire-client.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { Produce } from '../../wire/generated/produce.js';
import { FRAME_PREFIX_BYTES } from '../platform/network.js';
import type { Quotas } from '../tenancy/quotas/definitions.js';
import { QuotaCluster } from '../tenancy/quotas/testing/quota-cluster.js';
import { QuotaGate } from './quota-gate.js';

const HEARTBEAT = encodeRequestFrame(Heartbeat, 4, {}, 0);
const METADATA = encodeRequestFrame(Metadata, 12, {}, 0);
const produce = (acks: number, version = 9): Buffer => encodeRequestFrame(Produce, version, { acks }, 0);
const BATCH = { batch: Buffer.alloc(1000) };

/** A client that ignores throttle times, and a connection that charges 1000 bytes for each of its produces. */
class Pipe {
  receivedBytes = 0;
  acceptedBytes = 0;
  unansweredCount = 0;
  answersAtOnce = true;
  readonly gate: QuotaGate;
  readonly handled: { atMs: number; refusal: string | undefined }[] = [];
  private readonly frames: Buffer[] = [];

  constructor(private readonly cluster: QuotaCluster) {
    this.gate = new QuotaGate(cluster.meter(0), this, cluster.clock);
  }

  send(frame: Buffer, count = 1): this {
    for (let sent = 0; sent < count; sent++) this.frames.push(frame);
    this.receivedBytes += count * frame.length;
    this.resume();
    return this;
  }

  resume(): void {
    for (let frame = this.frames[0]; frame !== undefined; frame = this.frames[0]) {
      const key = frame.readInt16BE(FRAME_PREFIX_BYTES);
      if (!this.gate.admits(key, frame, FRAME_PREFIX_BYTES, frame.length)) return;
      const refusal = key === Produce.key ? this.gate.chargeProduce([BATCH]) : undefined;
      this.handled.push({ atMs: this.cluster.clock.monotonicMs(), refusal });
      this.gate.handled(this.answersAtOnce ? 0 : ++this.unansweredCount);
      this.acceptedBytes += this.frames.shift()!.length;
    }
  }

  get acceptedCount(): number {
    return this.handled.filter(({ refusal }) => refusal === undefined).length;
  }
}

function nodeWith(limits: Quotas): QuotaCluster {
  const cluster = new QuotaCluster(1);
  cluster.configure(limits);
  return cluster;
}

test('pipelined produces on many connections take turns, at the rate of the quota', async () => {
  const cluster = nodeWith({ 'produce.bytes': 10_000 });
  cluster.meter(0).take('produce.bytes', 10_000);
  const pipes = Array.from({ length: 10 }, () => new Pipe(cluster).send(produce(-1), 20));
  await cluster.clock.advance(4950);
  // The first was already in line for its second when the others came.
  expect(pipes.map(({ acceptedCount }) => acceptedCount)).toEqual([6, 5, 5, 5, 5, 5, 5, 5, 5, 4]);
  expect(pipes[0]!.gate.throttled(Produce.key, {})).toEqual({ throttleTimeMs: 40 });
});

test('produces that cannot start in 10 s are refused, and the heartbeat behind them is reached', async () => {
  const cluster = nodeWith({ 'produce.bytes': 300 });
  const pipe = new Pipe(cluster).send(produce(-1), 100).send(HEARTBEAT);
  await cluster.clock.advance(10_000);
  expect(pipe.handled).toHaveLength(101);
  expect(pipe.acceptedCount).toBe(4 + 1);
  expect(pipe.handled[50]!.refusal).toContain('produce.bytes=300B/s');

  // The retry waits for its turn like any new request.
  await cluster.clock.advance(100);
  pipe.send(produce(-1));
  await cluster.clock.advance(3000);
  expect(pipe.handled.slice(101)).toMatchObject([{ refusal: undefined }]);
});

test.each([
  [1, 100],
  [2000, 1600],
  [30_000, 10_000],
])('a produce with a timeout of %i ms is refused after %i ms', async (timeoutMs, atMs) => {
  const cluster = nodeWith({ 'produce.bytes': 1 });
  const pipe = new Pipe(cluster).send(encodeRequestFrame(Produce, 9, { acks: 1, timeoutMs }, 0), 2);
  await cluster.clock.advance(10_000);
  expect(pipe.handled[1]).toEqual({ atMs, refusal: expect.stringContaining('waited too long') });
});

test('a producer with a short timeout gets its turns beside those that wait longer', async () => {
  const cluster = nodeWith({ 'produce.bytes': 1000 });
  const patient = Array.from({ length: 4 }, () => new Pipe(cluster));
  const hasty = new Pipe(cluster);
  const request = encodeRequestFrame(Produce, 9, { acks: 1, timeoutMs: 1000 }, 0);
  cluster.clock.every(100, () => {
    for (const pipe of [...patient, hasty]) if (!pipe.gate.isHolding) pipe.send(pipe === hasty ? request : produce(-1));
  });
  await cluster.clock.advance(50_000);
  expect(hasty.acceptedCount).toBeGreaterThanOrEqual(9);
});

test('a client that keeps sending after a refusal gets back into line', async () => {
  const cluster = nodeWith({ 'produce.bytes': 1 });
  const pipe = new Pipe(cluster).send(produce(-1), 2);
  await cluster.clock.advance(10_000);
  cluster.clock.every(20, () => pipe.send(produce(-1)));
  await cluster.clock.advance(5000);
  expect(pipe.handled.at(-1)!.atMs).toBeLessThanOrEqual(10_500);
  expect(pipe.gate.isHolding).toBe(true);
});

test('produces with acks=0 keep their places in line, however long it is', async () => {
  const cluster = nodeWith({ 'produce.bytes': 40 });
  cluster.meter(0).take('produce.bytes', 1000);
  const pipes = [];
  for (let count = 0; count < 4; count++) {
    pipes.push(new Pipe(cluster).send(produce(0)));
    await cluster.clock.advance(3000);
  }
  await cluster.clock.advance(90_000);
  expect(pipes.map(({ handled }) => Math.round(handled[0]!.atMs / 1000))).toEqual([24, 49, 74, 99]);
});

test.each([7, 9])('a produce v%i with acks=0 waits however long it takes', async (version) => {
  const cluster = nodeWith({ 'produce.bytes': 40 });
  const pipe = new Pipe(cluster).send(produce(0, version), 3);
  await cluster.clock.advance(50_000);
  expect(pipe.handled.map(({ atMs, refusal }) => refusal ?? Math.round(atMs / 1000))).toEqual([0, 24, 49]);
});

test('a waiting produce goes on as soon as the quota is lifted, and a closed connection leaves the line', async () => {
  const cluster = nodeWith({ 'produce.bytes': 10 });
  const [pipe, closed] = [new Pipe(cluster).send(produce(-1), 2), new Pipe(cluster).send(produce(-1))];
  closed.gate.close();
  cluster.configure({ connections: 5 });
  await cluster.clock.settle();
  expect([pipe.acceptedCount, closed.acceptedCount, cluster.meter(0).usage('connections')]).toEqual([2, 0, 1]);
});

test('a debt of request time delays a heartbeat by 50 ms, and other requests by a second', async () => {
  const cluster = nodeWith({ 'request.time': 10 });
  cluster.meter(0).take('request.time', 1000);
  const pipe = new Pipe(cluster).send(HEARTBEAT).send(METADATA);
  await cluster.clock.advance(2000);
  expect(pipe.handled.map(({ atMs }) => atMs)).toEqual([50, 1050]);
  expect([Heartbeat, Metadata, Produce].map(({ key }) => pipe.gate.throttled(key, {}))).toEqual(
    [50, 1000, 5000].map((throttleTimeMs) => ({ throttleTimeMs })),
  );
});

test('requests wait for one in flight to be answered, and heartbeats do not', async () => {
  const cluster = nodeWith({ 'requests.in.flight': 3 });
  const busy = new Pipe(cluster);
  busy.answersAtOnce = false;
  busy.send(produce(-1), 10);
  const member = new Pipe(cluster).send(HEARTBEAT);
  await cluster.clock.advance(500);
  expect([busy.acceptedCount, member.handled[0]?.atMs]).toEqual([3, 0]);
  busy.gate.answered((busy.unansweredCount = 1));
  await cluster.clock.settle();
  expect(busy.acceptedCount).toBe(5);
  busy.gate.close();
  expect(cluster.meter(0).usage('requests.in.flight')).toBe(0);
});

test('consumers take turns with batches of two seconds each, whether or not they pause, and no fetch waits long', async () => {
  const cluster = nodeWith({ 'fetch.bytes': 1000 });
  const { clock } = cluster;
  const consumers = [false, false, true].map((pauses) => {
    const { gate } = new Pipe(cluster);
    const pacer = gate.fetchPacer!;
    const consumer = {
      batchCount: 0,
      startMs: 0,
      longestMs: 0,
      attempt(): void {
        const grant = pacer.ask(consumer, 1e6);
        if (grant === undefined) return;
        if (grant !== 'withheld') consumer.batchCount++;
        pacer.settle(grant === 'withheld' ? 0 : 2000);
        consumer.longestMs = Math.max(consumer.longestMs, clock.monotonicMs() - consumer.startMs);
        const { throttleTimeMs = 0 } = gate.throttled(Fetch.key, {}) as { throttleTimeMs?: number };
        consumer.startMs = clock.monotonicMs() + 1 + (pauses ? throttleTimeMs : 0);
        clock.after(consumer.startMs - clock.monotonicMs(), () => consumer.attempt());
      },
    };
    consumer.attempt();
    return consumer;
  });
  await clock.advance(58_000);
  expect(consumers).toMatchObject(consumers.map(() => ({ batchCount: 10, longestMs: 500 })));
});
