import { expect, test } from 'vitest';
import { type Lease, SEGMENTS_AT_ONCE } from '../../partition/tiers/segment-catalog.js';
import type { RemoteSegment } from '../../storage/remote/remote-segment.js';
import { CatalogMachine, LOOK_OUT_MS, LOOKED_FOR_MAX } from './machine.js';
import { catalogCodec, type CatalogRecord } from './records.js';
import { abandonSegment, intendSegment, nextSegments, openSegments, reviseSegments } from './segment-rules.js';
import type { Shelf } from './shelf.js';

const OWNER = { tenant: 'acme', topicId: 'topic', partition: 0 };
const GRACE_MS = 100;

const segmentAt = (baseOffset: number): RemoteSegment => ({
  key: `at-${baseOffset}`,
  baseOffset,
  endOffset: baseOffset + 1,
  dataBytes: 8,
  sizeBytes: 10,
  maxTimestamp: 0,
  writtenMs: 0,
  epochs: [{ epoch: 0, offset: baseOffset }],
  markerCount: 0,
});

/** Every record goes through the codec, as it would on its way to another coordinator. */
class Rig {
  readonly machine = new CatalogMachine();
  readonly context = { nowMs: 0, hasTopic: true };

  apply<Reply>({ records, reply }: { records: readonly CatalogRecord[]; reply: Reply }): Reply {
    for (const record of records) this.machine.replay(catalogCodec.decode(catalogCodec.encode(record)));
    return reply;
  }

  run<Request, Reply>(
    rule: (
      shelf: Shelf,
      request: Request,
      context: Rig['context'],
    ) => { records: readonly CatalogRecord[]; reply: Reply },
    request: Request,
  ): Reply {
    return this.apply(rule(this.machine.shelf(OWNER), request, this.context));
  }

  open(epoch: number): Lease {
    return (this.run(openSegments, { epoch }) as { lease: Lease }).lease;
  }

  upload(lease: Lease, put: RemoteSegment): unknown {
    return this.run(intendSegment, { lease, ...put }) && this.run(reviseSegments, { lease, revision: { put } });
  }

  states(): Record<string, string> {
    return Object.fromEntries([...this.machine.shelf(OWNER).entries].map(([key, { state }]) => [key, state]));
  }

  garbage() {
    const found = this.apply(this.machine.findGarbage(this.context.nowMs, GRACE_MS));
    return Array.isArray(found) ? found : [];
  }
}

test.each([
  ['a later leader', 2],
  ['the same leader, which got no answer,', 1],
])('once %s has opened the list, earlier calls change nothing', (_who, epoch) => {
  const rig = new Rig();
  const lease = rig.open(1);
  expect(rig.upload(lease, segmentAt(0))).toBe(true);
  expect(rig.run(intendSegment, { lease, ...segmentAt(1) })).toBe(true);
  const later = rig.open(epoch);

  expect(rig.run(reviseSegments, { lease, revision: { put: segmentAt(1) } })).toBe(false);
  expect(rig.run(reviseSegments, { lease, revision: { doom: ['at-0'] } })).toBe(false);
  expect(rig.run(intendSegment, { lease, ...segmentAt(2) })).toBe(false);
  expect(rig.run(abandonSegment, segmentAt(0))).toBe(false);
  expect(rig.run(openSegments, { epoch: epoch - 1 })).toBeNull();
  expect(rig.run(reviseSegments, { lease: later, revision: { put: segmentAt(1) } })).toBe(false);
  expect(rig.states()).toEqual({ 'at-0': 'live', 'at-1': 'doomed' });
});

test('an object goes only after its grace, and one that a late upload brought back goes again', () => {
  const rig = new Rig();
  rig.run(abandonSegment, segmentAt(0));
  rig.context.nowMs = GRACE_MS - 1;
  expect(rig.garbage()).toEqual([]);
  rig.context.nowMs = GRACE_MS;
  const deleted = rig.garbage();
  expect(deleted).toHaveLength(1);

  rig.run(abandonSegment, segmentAt(0));
  expect(rig.machine.forget(deleted)).toEqual([]);
  rig.context.nowMs += GRACE_MS;
  rig.apply({ records: rig.machine.forget(rig.garbage()), reply: undefined });
  expect([rig.states(), rig.machine.usage.size]).toEqual([{}, 0]);
});

test('an upload whose object has not appeared is looked for ever more rarely, and counts nowhere', () => {
  const rig = new Rig();
  const { machine, context } = rig;
  rig.run(intendSegment, { lease: rig.open(0), ...segmentAt(0) });
  rig.open(1);
  let lookCount = 0;
  for (context.nowMs = GRACE_MS; 'at-0' in rig.states(); lookCount++) {
    const absent = rig.garbage();
    expect(absent).toMatchObject([{ entry: { key: 'at-0', isUnfinished: true } }]);
    rig.apply({ records: machine.lookAgain(absent, context.nowMs), reply: undefined });
    expect([rig.garbage(), machine.usage.size, [...machine.overdue(Infinity, GRACE_MS)]]).toEqual([[], 0, []]);
    context.nowMs = machine.shelf(OWNER).entries.get('at-0')?.lookAgainMs ?? context.nowMs;
  }
  expect(context.nowMs).toBeGreaterThanOrEqual(LOOK_OUT_MS);
  expect(lookCount).toBeLessThan(30);
});

test('an outage leaves a bounded number of uploads to look for, and those are the latest', () => {
  const rig = new Rig();
  for (let offset = 0; offset < LOOKED_FOR_MAX + 5; offset++) rig.run(abandonSegment, segmentAt(offset));
  rig.context.nowMs = GRACE_MS;
  for (let round = 0; round < 12; round++)
    rig.apply({ records: rig.machine.lookAgain(rig.garbage(), GRACE_MS), reply: undefined });
  const keys = Object.keys(rig.states());
  expect([keys.length, keys[0]]).toEqual([LOOKED_FOR_MAX, 'at-5']);
});

test('a segment that is set aside is listed no more, and goes only with its topic', () => {
  const rig = new Rig();
  const lease = rig.open(0);
  rig.upload(lease, segmentAt(0));
  rig.run(reviseSegments, { lease, revision: { setAside: ['at-0'] } });
  expect(rig.run(openSegments, { epoch: 1 })).toHaveProperty('segments', []);
  expect(rig.states()).toEqual({ 'at-0': 'live' });
  rig.apply(rig.machine.dropTopics([OWNER.topicId], 0));
  expect(rig.states()).toEqual({ 'at-0': 'doomed' });
});

test('an intention that nobody settles lapses', () => {
  const rig = new Rig();
  rig.run(intendSegment, { lease: rig.open(0), ...segmentAt(0) });
  rig.context.nowMs = 86_400_000;
  expect(rig.garbage()).toEqual([]);
  expect(rig.states()).toEqual({ 'at-0': 'doomed' });
});

test('a long list is read in pages, and dropped in steps with its topic', () => {
  const rig = new Rig();
  const count = SEGMENTS_AT_ONCE + 5;
  const lease = rig.open(0);
  for (let offset = count - 1; offset >= 0; offset--) rig.upload(lease, segmentAt(offset));
  expect(rig.run(nextSegments, { lease, fromOffset: 0 })).toHaveProperty('segments.length', SEGMENTS_AT_ONCE);
  const rest = [0, 1, 2, 3, 4].map((at) => segmentAt(SEGMENTS_AT_ONCE + at));
  expect(rig.run(nextSegments, { lease, fromOffset: SEGMENTS_AT_ONCE })).toHaveProperty('segments', rest);

  rig.context.hasTopic = false;
  expect(rig.upload(lease, segmentAt(count))).toBe(false);
  expect([1, 2].map(() => rig.apply(rig.machine.dropTopics([OWNER.topicId], 0)))).toEqual([false, true]);
  expect(rig.machine.usage.get('acme')?.segment).toMatchObject({
    live: { count: 0 },
    doomed: { count, bytes: 10 * count },
  });
  expect(rig.machine.shelf(OWNER).fence).toBeUndefined();
});
