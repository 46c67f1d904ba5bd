// The real rules, searches and review, over a model of three copies of one log. Every step of a publisher, a copy and
// the review can come between any two steps of the others, and any call can be lost.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BATCH_HEADER_BYTES, stampBatch } from '../../../wire/batch.js';
import { encodeBatch } from '../../../wire/records.js';
import { REFERENCE_BYTES } from '../../../wire/references.js';
import { sealDraft, splitBatch } from '../../../wire/split-batch.js';
import { CatalogMachine } from '../../coordinator/objects/machine.js';
import * as rules from '../../coordinator/objects/payloads.js';
import type { CatalogEntry } from '../../coordinator/objects/records.js';
import type { Clock } from '../../platform/clock.js';
import type { CatalogRule } from '../object-catalog.js';
import { keysInUse, type Searchable, type SearchParts, settleClaims } from './log-search.js';
import { type ReviewCalls, reviewShelf } from './review.js';

const OWNER = { tenant: 't', topicId: 'AAAAAAAAAAAAAAAAAAAAAQ', partition: 0 };
const idOf = (serial: number) => Buffer.from(serial.toString(16).padStart(32, '0'), 'hex').toString('base64url');

/** Without a key once compaction has taken it. */
type Row = { readonly epoch: number; readonly key: string | undefined };

async function batchOf({ key }: Row, offset: number): Promise<Buffer> {
  const plain = encodeBatch([{ key: null, value: Buffer.alloc(REFERENCE_BYTES), timestampMs: 0 }]);
  const records = plain.subarray(BATCH_HEADER_BYTES);
  const source = {
    sizeBytes: records.length,
    read: async (at: number, size: number) => records.subarray(at, at + size),
  };
  const split = await splitBatch(plain, source, { inlineValueBytesMax: 0, valueBytesMax: 100, restBytesMax: 1000 });
  if ('errorCode' in split) throw new Error(split.message);
  const facts = { topicId: OWNER.topicId, partitionIndex: 0, sizeBytes: 1, crc32c: 0, sha256: '00'.repeat(32) };
  if (key !== undefined) sealDraft(split.draft, [{ ...split.values[0]!, reference: { ...facts, objectId: key } }]);
  stampBatch(split.draft, 0, offset, 0);
  return split.draft;
}

class Copy implements Searchable {
  rows: Row[] = [];
  leader: { epoch: number } | undefined;
  firstOffset = 0;
  mayNeedCompaction = false;
  cleanOffset = 0;
  readonly inFlight = new Set<string>();
  readonly producers = { referencesEndOffset: 0 };
  readonly log = {
    commitOffset: 0,
    revision: 0,
    deleted: false,
    state: { startOffset: 0, endOffset: 0, markers: [{ epoch: 1, offset: 0 }] },
    read: async (offset: number) => {
      const batch = await batchOf(this.rows[offset]!, offset);
      return { chunks: [batch], sizeBytes: batch.length, endOffset: offset + 1 };
    },
  };

  setRows(rows: Row[]): void {
    this.rows = rows;
    this.log.state.endOffset = rows.length;
    this.producers.referencesEndOffset = Math.max(this.producers.referencesEndOffset, rows.length);
  }
}

interface Publisher {
  readonly key: string;
  readonly copy: Copy;
  readonly leader: { epoch: number };
  readonly fromOffset: number;
  stage: 'begun' | 'claimed' | 'uploaded' | 'appended' | 'failed';
  offset?: number;
}

class World {
  readonly machine = new CatalogMachine();
  readonly copies = [new Copy(), new Copy(), new Copy()];
  readonly objects = new Set<string>();
  readonly holds = new Set<string>();
  readonly publishers: Publisher[] = [];
  leader = this.copies[0]!;
  /** The offsets that later records have superseded, in the order in which that happened. */
  readonly dead: number[] = [];
  losesCalls = false;
  private epoch = 1;
  private checkedOffset = -1;
  private reviewing: Promise<void> | undefined;
  private readonly parked: (() => void)[] = [];

  constructor() {
    this.leader.leader = { epoch: 1 };
  }

  run<Request, Reply>(rule: CatalogRule<Request, Reply>, request: Request): Reply {
    const { records, reply } = rule(this.machine.shelf(OWNER), request, { nowMs: 0, hasTopic: true });
    for (const record of records) this.machine.replay(record);
    return reply as Reply;
  }

  begin(copy: Copy): void {
    if (copy.leader === undefined) return;
    const key = idOf(this.publishers.length + 1);
    copy.inFlight.add(key);
    this.publishers.push({ key, copy, leader: copy.leader, fromOffset: copy.rows.length, stage: 'begun' });
  }

  advance(publisher: Publisher): void {
    const { key, copy, leader, fromOffset, offset, stage } = publisher;
    const claim = { epoch: leader.epoch, fromOffset, objects: [{ key, sizeBytes: 1 }] };
    if (stage === 'begun' && this.run(rules.claim, claim)) publisher.stage = 'claimed';
    // An upload ends only once a majority has confirmed its leader.
    else if (stage === 'claimed' && this.leader.leader === leader) {
      this.objects.add(key);
      publisher.stage = 'uploaded';
    } else if (stage === 'uploaded' && copy.leader === leader) {
      Object.assign(publisher, { stage: 'appended', offset: copy.rows.length });
      copy.setRows([...copy.rows, { epoch: leader.epoch, key }]);
      copy.inFlight.delete(key);
    } else if (stage === 'appended') {
      if (copy.leader === leader && offset! < copy.log.commitOffset)
        this.run(rules.settle, [{ key, span: { fromOffset: offset!, toOffset: offset! + 1 } }]);
    } else if (stage === 'failed') this.run(rules.claim, claim);
    else this.fail(publisher);
  }

  fail(publisher: Publisher): void {
    if (publisher.stage === 'uploaded') this.run(rules.abandon, [{ key: publisher.key, sizeBytes: 1 }]);
    if (publisher.stage !== 'appended') publisher.stage = 'failed';
    publisher.copy.inFlight.delete(publisher.key);
  }

  /** The copy learns of the leader, and together they are a majority. */
  replicate(copy: Copy): void {
    const { leader } = this;
    if (copy === leader) return;
    copy.leader = undefined;
    const differsAt = copy.rows.findIndex(({ epoch }, at) => epoch !== leader.rows[at]?.epoch);
    const sharedCount = differsAt < 0 ? copy.rows.length : differsAt;
    if (differsAt >= 0) copy.log.revision++;
    copy.setRows([...copy.rows.slice(0, sharedCount), ...leader.rows.slice(sharedCount)]);
    copy.log.state.markers = [...leader.log.state.markers];
    copy.mayNeedCompaction ||= leader.mayNeedCompaction;
    copy.log.commitOffset = leader.log.commitOffset = leader.rows.length;
    copy.firstOffset = copy.log.state.startOffset = Math.max(copy.firstOffset, leader.firstOffset);
  }

  /** The old leader does not notice. A candidate that lacks anything committed is not chosen. */
  elect(copy: Copy): void {
    const { rows, log } = this.leader;
    if (copy === this.leader || copy.log.state.markers.at(-1)!.epoch < this.epoch) return;
    if (rows.slice(0, log.commitOffset).some(({ epoch }, at) => epoch !== copy.rows[at]?.epoch)) return;
    const voter = this.copies.find((each) => each !== copy && each !== this.leader)!;
    copy.leader = { epoch: ++this.epoch };
    copy.log.state.markers = [...copy.log.state.markers, { epoch: this.epoch, offset: copy.rows.length }];
    this.leader = copy;
    this.replicate(voter);
  }

  trim(): void {
    const { log } = this.leader;
    this.leader.firstOffset = log.state.startOffset = Math.min(this.leader.firstOffset + 1, log.commitOffset);
  }

  compact(copy: Copy): void {
    if (this.dead.some((offset) => offset >= copy.log.commitOffset)) return;
    copy.mayNeedCompaction = true;
    copy.rows = copy.rows.map((row, offset) => (this.dead.includes(offset) ? { ...row, key: undefined } : row));
    // A real pass moves the clean offset whenever it removes anything.
    copy.cleanOffset = 1000 + this.dead.length;
  }

  /** A group sets aside a record that it reads from any copy. */
  hold({ key }: Publisher, copy: Copy): void {
    const offset = copy.rows.findIndex((row) => row.key === key);
    if (offset >= copy.firstOffset && offset < copy.log.commitOffset) this.holds.add(key);
  }

  /** There is no grace period here, so that it hides nothing. */
  collect(): void {
    const garbage = this.machine.findGarbage(0, 0).reply as Parameters<CatalogMachine['forget']>[0];
    for (const { entry } of garbage) this.objects.delete(entry.key);
    for (const record of this.machine.forget(garbage)) this.machine.replay(record);
  }

  /** Lets the review go on to its next call. `asked` may only think that it leads. */
  async review(asked: Copy): Promise<void> {
    this.reviewing ??= reviewShelf(this.machine.shelf(OWNER), this.callsTo(asked), this.checkedOffset, 0).then(
      (offset) => {
        this.checkedOffset = offset;
        this.reviewing = undefined;
      },
    );
    this.parked.shift()?.();
    await new Promise(setImmediate);
  }

  async reviewFully(): Promise<void> {
    do await this.review(this.leader);
    while (this.reviewing !== undefined);
  }

  /** Whatever a copy could serve, now or as a later leader, and whatever is held. */
  referredKeys(copies = this.copies): string[] {
    const isOfLog = (row: Row, at: number) => row.epoch === this.leader.rows[at]?.epoch;
    const logged = copies.flatMap(({ rows, firstOffset }) =>
      rows.filter((row, at) => at >= firstOffset && isOfLog(row, at)),
    );
    return [...new Set([...logged.flatMap(({ key }) => key ?? []), ...this.holds])].sort();
  }

  private callsTo(asked: Copy): ReviewCalls {
    const pause = () => new Promise<void>((resolve) => this.parked.push(resolve));
    const later = async <Answer>(work: () => Answer | Promise<Answer>): Promise<Answer | undefined> => {
      await pause();
      const answer = await work();
      await pause();
      return this.losesCalls ? undefined : answer;
    };
    const partsOf = ({ inFlight }: Copy): SearchParts => ({
      keyOf: ({ objectId }) => objectId,
      inFlight,
      clock: { defer: (run: () => void) => void this.parked.push(run) } as Clock,
    });
    return {
      askLeader: (claims) =>
        later(async () => {
          const { firstOffset, cleanOffset, rows } = asked;
          const outlook = { firstOffset, cleanOffset, endOffset: rows.length, retentionBytes: -1, inlineBytes: 0 };
          return { outlook, settlements: await settleClaims(partsOf(asked), asked, claims) };
        }),
      askCopies: (spans) => later(() => Promise.all(this.copies.map((copy) => keysInUse(partsOf(copy), copy, spans)))),
      deleteBefore: () => later(() => true),
      settle: (settlements) => later(() => this.run(rules.settle, settlements)),
      retire: (keys) => later(() => this.run(rules.retire, keys)),
      askGroups: (spans) => later(() => spans.map(({ key }) => key).filter((key) => this.holds.has(key))),
      release: (verdicts) => later(() => this.run(rules.release, verdicts)),
      pause,
    };
  }
}

const ACTIONS: Record<string, (world: World, copy: Copy, publisher: Publisher | undefined) => unknown> = {
  begin: (world, copy) => world.begin(copy.leader === undefined ? world.leader : copy),
  advance: (world, _, publisher) => publisher && world.advance(publisher),
  publish: (world, _, publisher) => publisher && [1, 2, 3].forEach(() => world.advance(publisher)),
  fail: (world, _, publisher) => publisher && world.fail(publisher),
  replicate: (world, copy) => world.replicate(copy),
  elect: (world, copy) => world.elect(copy),
  trim: (world) => world.trim(),
  supersede: (world, _, publisher) =>
    publisher?.offset !== undefined &&
    publisher.offset < world.leader.log.commitOffset &&
    world.dead.push(publisher.offset),
  compact: (world, copy) => world.compact(copy),
  hold: (world, copy, publisher) => publisher && world.hold(publisher, copy),
  release: (world, _, publisher) => publisher && world.holds.delete(publisher.key),
  step: (world, copy) => world.review(copy.leader === undefined ? world.leader : copy),
  review: (world) => world.reviewFully(),
  lose: (world) => (world.losesCalls = !world.losesCalls),
};

test('no object goes while anything refers to it, and in the end no other is left', async () => {
  const names = [...Object.keys(ACTIONS), 'begin', 'publish', 'replicate', 'replicate', 'step', 'step', 'step'];
  const steps = fc.array(fc.tuple(fc.constantFrom(...names), fc.nat(2), fc.nat(3)), {
    minLength: 30,
    maxLength: 90,
    size: 'max',
  });
  let collectedCount = 0;
  await fc.assert(
    fc.asyncProperty(steps, async (schedule) => {
      const world = new World();
      for (const [name, copy, age] of schedule) {
        await ACTIONS[name]!(world, world.copies[copy]!, world.publishers.at(-1 - age) ?? world.publishers.at(-1));
        const countBefore = world.objects.size;
        world.collect();
        collectedCount += countBefore - world.objects.size;
        expect(world.referredKeys().filter((key) => !world.objects.has(key))).toEqual([]);
      }

      world.losesCalls = false;
      for (const publisher of world.publishers) world.fail(publisher);
      const highest = Math.max(...world.copies.map(({ firstOffset }) => firstOffset));
      world.leader.firstOffset = world.leader.log.state.startOffset = highest;
      for (const copy of world.copies) world.replicate(copy);
      for (const copy of world.copies) world.compact(copy);
      for (let round = 0; round < 4; round++) await world.reviewFully();
      world.collect();
      expect([...world.objects].sort()).toEqual(world.referredKeys());
      expect([...world.machine.shelf(OWNER).entries.keys()].sort()).toEqual(world.referredKeys());
    }),
    { seed: 9, numRuns: 600 },
  );
  expect(collectedCount).toBeGreaterThan(100);
});

test('retention by size keeps at least its limit, and less than one payload more', () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 100 }), { minLength: 1, maxLength: 20 });
  fc.assert(
    fc.property(sizes, fc.integer({ min: 1, max: 1000 }), (payloadSizes, retentionBytes) => {
      const published = payloadSizes.map((sizeBytes, offset): CatalogEntry<rules.Published> => {
        const detail = { stage: 'published', fromOffset: offset, toOffset: offset + 1, retiredMs: null } as const;
        return { key: `${offset}`, kind: 'payload', state: 'live', sizeBytes, dueMs: null, detail };
      });
      const outlook = { firstOffset: 0, endOffset: published.length, cleanOffset: 0, retentionBytes, inlineBytes: 0 };
      const offset = rules.offsetToRetain(published, outlook);
      const bytesFrom = (first: number) => payloadSizes.slice(first).reduce((sum, size) => sum + size, 0);
      expect(offset === 0 || bytesFrom(offset) >= retentionBytes).toBe(true);
      expect(bytesFrom(offset + 1)).toBeLessThan(retentionBytes);
    }),
    { seed: 9 },
  );
});
