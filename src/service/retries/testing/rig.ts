import { BATCH_HEADER_BYTES, stampBatch } from '../../../../wire/batch.js';
import { ErrorCode } from '../../../../wire/errors.js';
import { type DecodedRecord, decodeBatch, encodeBatch } from '../../../../wire/records.js';
import { defaultSettings, type Settings } from '../../../config/settings.js';
import { Refusal } from '../../../control/refusal.js';
import type { TopicCatalog } from '../../../control/topics.js';
import type { OffsetRecord } from '../../../coordinator/groups/pending-offsets.js';
import { HTTP_CLIENT_ID } from '../../../coordinator/groups/consumer/http-members.js';
import type { Lane } from '../../../coordinator/retries/lane.js';
import type { Place } from '../../../coordinator/retries/records.js';
import type { Stretch } from '../../../coordinator/retries/sifting.js';
import { TestConsumer } from '../../../coordinator/testing/test-consumer.js';
import { TestGroup } from '../../../coordinator/testing/test-group.js';
import { TestNode, THIS_NODE } from '../../../coordinator/testing/test-node.js';
import { BulkCalls } from '../../../replication/bulk-calls.js';
import { PeerCalls } from '../../../replication/calls.js';
import { silentLogger } from '../../../telemetry/logger.js';
import { DEFAULT_TENANT, operatorIn } from '../../../tenancy/principal.js';
import { Audit } from '../../audit.js';
import { Portion } from '../../deliveries/supply.js';
import { RetryService } from '../../retries.js';
import { Links } from '../../payloads/links.js';
import { FailureService } from '../failure-service.js';
import type { FailOutcome, FailRequest } from '../failures.js';

/** An HTTP member's session is its rebalance timeout. */
export const SESSION_MS = 120_000;
export const OPERATOR = operatorIn(DEFAULT_TENANT);
export const GROUP = { tenant: DEFAULT_TENANT, groupId: 'billing' };

export interface Delivered {
  readonly partition: number;
  readonly offset: number;
  readonly key: string | null;
  readonly value: Buffer | null;
  /** Undefined for a fresh record. */
  readonly attempt: number | undefined;
}

/** The real group coordinator and retry services, over a fake clock, a fake log and a topic `orders` in memory. */
export class RetryRig {
  readonly node: TestNode;
  readonly group: TestGroup;
  readonly retries: RetryService;
  readonly failures: FailureService;
  readonly source: DecodedRecord[][] = [[], [], [], []];
  /** Retention has taken what lies below. */
  readonly startOffsets = [0, 0, 0, 0];
  /** What has been appended to other topics, by name. */
  readonly copies = new Map<string, DecodedRecord[]>();
  readonly crashes: unknown[] = [];
  recordsPerRead = 5;
  readCount = 0;
  isOverStorageQuota = false;
  jitter = 0;

  constructor(given: Partial<Settings> = {}) {
    const node = (this.node = new TestNode(given));
    const { clock, view, metrics, access } = node;
    const crash = (error: unknown): void => void this.crashes.push(error);
    this.group = new TestGroup(node, GROUP.groupId, { clientId: HTTP_CLIENT_ID });
    this.retries = new RetryService({
      router: node.service.router,
      view,
      clock,
      metrics,
      settings: defaultSettings(given),
      random: { bytes: (length) => Buffer.alloc(length, Math.floor(this.jitter * 256)) },
      logger: silentLogger,
      isOverStorageQuota: () => this.isOverStorageQuota,
      readEnd: (_, { partitionIndex }) => Promise.resolve({ offset: this.source[partitionIndex]!.length }),
      readSource: (_, { partitionIndex }, offset) => Promise.resolve(this.read(partitionIndex, offset)),
    });
    const create: TopicCatalog['create'] = (specs) => {
      for (const { name } of specs) node.createTopic(name, 1);
      return Promise.resolve([]);
    };
    this.failures = new FailureService({
      links: new Links({ findSecret: () => Promise.resolve('secret'), validMs: 1000, clock }),
      retries: this.retries,
      router: node.service.router,
      access,
      clock,
      calls: new PeerCalls({ ...THIS_NODE, clock, processOf: () => undefined, send: () => {}, fail: crash }),
      bulk: new BulkCalls({ ...THIS_NODE, clock, logger: silentLogger, channelTo: () => Promise.resolve(undefined) }),
      membership: {
        leaderOf: () => THIS_NODE,
        liveNodes: () => [THIS_NODE],
        controllerId: () => 0,
        hears: () => true,
        acceptsReplicas: () => true,
        inSyncNodeIds: () => [0],
      },
      audit: new Audit(silentLogger),
      catalog: { create } as TopicCatalog,
      append: async ({ name }, _, batch) => {
        this.copies.set(name, [...(this.copies.get(name) ?? []), ...(await decodeBatch(batch))]);
        return ErrorCode.None;
      },
      meterOf: () => ({ take: () => {} }),
      syncView: () => Promise.resolve(),
      isStopped: () => false,
      fail: crash,
    });
  }

  get lanes(): Lane[] {
    return [...this.retries.desk.lanes()];
  }

  place(partitionIndex: number): Place {
    return { topicId: this.node.ordersId, partitionIndex };
  }

  committed(partition = 0): number | undefined {
    return this.retries.desk.peek(GROUP)?.machine.groups.committedOffset(GROUP, this.place(partition));
  }

  produce(keys: Iterable<string | null>, partition = 0, value?: Buffer): void {
    const log = this.source[partition]!;
    for (const key of keys) {
      const offset = log.length;
      const bytes = key === null ? null : Buffer.from(key);
      log.push({
        offset,
        timestampMs: 1,
        key: bytes,
        value: value ?? Buffer.from(`${partition}:${offset}`),
        headers: [],
      });
    }
  }

  read(partition: number, offset: number): Stretch {
    this.readCount += 1;
    const from = Math.max(offset, this.startOffsets[partition]!);
    const records = this.source[partition]!.slice(from, from + this.recordsPerRead);
    return { records, nextOffset: from + records.length };
  }

  /** Runs the clock for as long as the promise needs it. */
  async run<Value>(promise: Promise<Value> | Value): Promise<Value> {
    let outcome: { value: Value } | { error: unknown } | undefined;
    Promise.resolve(promise).then(
      (value) => (outcome = { value }),
      (error: unknown) => (outcome = { error }),
    );
    for (await this.node.clock.settle(); outcome === undefined;) await this.node.clock.advance(50);
    if (this.crashes.length > 0) throw this.crashes[0];
    if ('error' in outcome) throw outcome.error;
    return outcome.value;
  }

  async ok<Value>(promise: Promise<Value | Refusal>): Promise<Value> {
    const outcome = await this.run(promise);
    if (outcome instanceof Refusal) throw new Error(outcome.message);
    return outcome;
  }

  async join(memberId = 'one'): Promise<RigMember> {
    const member = new RigMember(this, memberId);
    await member.beat();
    await member.beat();
    return member;
  }
}

/** Does what the broker does for a member that fetches over HTTP. */
export class RigMember {
  readonly consumer: TestConsumer;
  /** They are lost with the coordinator. */
  private positions = new Map<number, number>();
  private coordinator: object | undefined;

  constructor(
    private readonly rig: RetryRig,
    readonly memberId: string,
  ) {
    this.consumer = new TestConsumer(rig.group, memberId, { rebalanceTimeoutMs: SESSION_MS });
  }

  async beat(): Promise<ErrorCode> {
    const { errorCode } = await this.consumer.beat();
    for (const partition of this.positions.keys())
      if (!this.consumer.indexes.includes(partition)) this.positions.delete(partition);
    return errorCode as ErrorCode;
  }

  async fetch(): Promise<Delivered[]> {
    const { rig, memberId } = this;
    const { retries } = rig;
    const coordinator = retries.desk.peek(GROUP);
    if (coordinator !== this.coordinator) this.positions = new Map();
    this.coordinator = coordinator;
    const readings = this.consumer.indexes.map((partition) => {
      const position = Math.max(
        this.positions.get(partition) ?? rig.committed(partition) ?? 0,
        rig.startOffsets[partition]!,
      );
      return { ...rig.place(partition), position };
    });
    const due = await rig.run(retries.due(GROUP, memberId, readings, 1e6));
    if (typeof due === 'number') return [];
    const delivered = due.redeliveries.map(({ partitionIndex, record, attempt }) =>
      deliveredOf(partitionIndex, record, attempt),
    );
    for (const reading of readings) {
      const { topicId, partitionIndex, position } = reading;
      if (due.draining.has(`${topicId}/${partitionIndex}`) || retries.isPaused(GROUP, reading)) continue;
      const stretch = inPlace(rig.read(partitionIndex, position));
      const sifted = await rig.run(retries.sift(GROUP, memberId, reading, stretch));
      if (typeof sifted === 'number') continue;
      this.positions.set(partitionIndex, sifted.nextOffset);
      for (const record of stretch.records)
        if (record.offset < sifted.nextOffset && !sifted.withheld.includes(record.offset))
          delivered.push(deliveredOf(partitionIndex, record, undefined));
    }
    return delivered;
  }

  async offsets(): Promise<number[]> {
    return (await this.fetch()).map(({ offset }) => offset);
  }

  sendFail(offset: number, more: Partial<FailRequest> = {}): Promise<FailOutcome | Refusal> {
    const claim = { memberId: this.memberId, generation: this.consumer.epoch };
    const request = {
      ...claim,
      topic: 'orders',
      partition: 0,
      offset,
      error: 'Boom: it broke',
      retriable: true,
      ...more,
    };
    return this.rig.failures.report(OPERATOR, GROUP.groupId, request);
  }

  fail(offset: number, more?: Partial<FailRequest>): Promise<FailOutcome> {
    return this.rig.ok(this.sendFail(offset, more));
  }

  sendCommit(offsets: readonly number[], partition = 0): Promise<ErrorCode> {
    const { rig } = this;
    const records = offsets.map((offset): OffsetRecord => {
      const value = { offset, leaderEpoch: -1, metadata: '', committedAtMs: rig.node.clock.wallMs(), topicRevision: 0 };
      return { kind: 'offset', key: GROUP, ...rig.place(partition), value };
    });
    return rig.retries.commit(GROUP, { ...this.consumer.claim, groupInstanceId: null }, records);
  }

  commit(...offsets: number[]): Promise<ErrorCode> {
    return this.rig.run(this.sendCommit(offsets));
  }

  async leave(): Promise<void> {
    await this.consumer.beat({ memberEpoch: -1 });
  }
}

/** As a fetch has them: in a batch. */
function inPlace({ records, nextOffset }: Stretch): Stretch {
  if (records.length === 0) return { records, nextOffset };
  const batch = encodeBatch(records);
  stampBatch(batch, 0, records[0]!.offset, 0);
  return new Portion(
    [{ batch, records: batch.subarray(BATCH_HEADER_BYTES), count: records.length }],
    nextOffset,
    batch.length,
  );
}

function deliveredOf(partition: number, { offset, key, value }: DecodedRecord, attempt: number | undefined): Delivered {
  return { partition, offset, key: key?.toString() ?? null, value, attempt };
}
