import { BatchField, BatchFlag } from '../../../../wire/batch.js';
import { ErrorCode } from '../../../../wire/errors.js';
import { AddOffsetsToTxn } from '../../../../wire/generated/add-offsets-to-txn.js';
import { AddPartitionsToTxn } from '../../../../wire/generated/add-partitions-to-txn.js';
import { DescribeProducers } from '../../../../wire/generated/describe-producers.js';
import { DescribeTransactions } from '../../../../wire/generated/describe-transactions.js';
import { EndTxn } from '../../../../wire/generated/end-txn.js';
import { Fetch } from '../../../../wire/generated/fetch.js';
import { FindCoordinator } from '../../../../wire/generated/find-coordinator.js';
import { InitProducerId } from '../../../../wire/generated/init-producer-id.js';
import { ListOffsets } from '../../../../wire/generated/list-offsets.js';
import { ListTransactions } from '../../../../wire/generated/list-transactions.js';
import { OffsetFetch } from '../../../../wire/generated/offset-fetch.js';
import { Produce } from '../../../../wire/generated/produce.js';
import { TxnOffsetCommit } from '../../../../wire/generated/txn-offset-commit.js';
import { WriteTxnMarkers } from '../../../../wire/generated/write-txn-markers.js';
import { edited } from '../../../../wire/testing/batches.js';
import { type Session, story, type Topic } from '../session.js';
import { ClassicMember } from './classic-member.js';
import { asking, committing } from './offsets.js';
import { batch, fill, readBack, writing } from './records.js';

/** The last version of each API in the original protocol. Later ones mean version 2 (KIP-890). */
const ORIGINAL_UP_TO = new Map<unknown, number>([
  [Produce, 11],
  [TxnOffsetCommit, 4],
  [EndTxn, 4],
]);
const WRITER_APIS = [InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit, EndTxn, Produce];

type Identity = Partial<{ transactionalId: string; producerId: number; producerEpoch: number }>;

/** Speaks version 2 if the story's subject is at such a version, and otherwise the original protocol. */
class Writer {
  readonly isImplicit: boolean;
  identity: Required<Identity>;
  #sequence = 0;

  constructor(
    private readonly s: Session,
    private readonly topic: Topic,
  ) {
    const { subject } = s;
    this.isImplicit = subject !== undefined && subject.version > (ORIGINAL_UP_TO.get(subject.api) ?? Infinity);
    this.identity = { transactionalId: s.name('x'), producerId: -1, producerEpoch: -1 };
  }

  async init(label: string, changes = {}) {
    const request = { transactionalId: this.identity.transactionalId, transactionTimeoutMs: 60_000, ...changes };
    const isSettled = ({ errorCode }: { errorCode: number }) => errorCode !== ErrorCode.ConcurrentTransactions;
    this.#adopt(await this.s.until(label, InitProducerId, request, isSettled));
  }

  add(label: string, changes: Identity = {}, partitions = [0], { name } = this.topic) {
    const { transactionalId, producerId, producerEpoch } = { ...this.identity, ...changes };
    return this.s.send(label, AddPartitionsToTxn, {
      v3AndBelowTransactionalId: transactionalId,
      v3AndBelowProducerId: producerId,
      v3AndBelowProducerEpoch: producerEpoch,
      v3AndBelowTopics: [{ name, partitions }],
    });
  }

  async write(label: string, changes: Identity = {}, index = 0) {
    const identity = { ...this.identity, ...changes };
    const plain = batch(1, { ...identity, baseSequence: index === 0 ? this.#sequence : 0 });
    const records = edited(plain, (copy) => copy.writeInt16BE(BatchFlag.Transactional, BatchField.Attributes));
    const request = { ...writing(this.topic, records, index), transactionalId: identity.transactionalId };
    const { responses } = await this.s.send(label, Produce, request, this.#versionOf(Produce));
    if (index === 0 && responses[0]?.partitionResponses[0]?.errorCode === ErrorCode.None) this.#sequence++;
  }

  addGroup(label: string, changes = {}) {
    return this.s.send(label, AddOffsetsToTxn, { ...this.identity, groupId: this.s.name('g'), ...changes });
  }

  commitOffset(label: string, committedOffset: number, changes = {}) {
    const request = { ...this.identity, ...committing(this.s.name('g'), this.topic, { committedOffset }), ...changes };
    return this.s.send(label, TxnOffsetCommit, request, this.#versionOf(TxnOffsetCommit));
  }

  /** A whole transaction but for its end. */
  async work(label: string, committedOffset: number) {
    if (!this.isImplicit) await this.add(label);
    await this.write(label);
    if (!this.isImplicit) await this.addGroup(label);
    await this.commitOffset(label, committedOffset);
  }

  /** Kafka answers before its markers are written, so this waits for them. */
  async end(label: string, committed: boolean, changes: Identity = {}) {
    this.#adopt(await this.s.send(label, EndTxn, { ...this.identity, committed, ...changes }, this.#versionOf(EndTxn)));
    await this.describe(label);
  }

  describe(label: string, isSettled = (state: string) => !state.startsWith('Prepare')) {
    const request = { transactionalIds: [this.identity.transactionalId] };
    return this.s.until(label, DescribeTransactions, request, (reply) =>
      isSettled(reply.transactionStates[0]?.transactionState ?? ''),
    );
  }

  #adopt({ errorCode, producerId, producerEpoch }: { errorCode: number; producerId: number; producerEpoch: number }) {
    if (errorCode !== ErrorCode.None || producerId < 0) return;
    if (producerEpoch !== this.identity.producerEpoch) this.#sequence = 0;
    this.identity = { ...this.identity, producerId, producerEpoch };
  }

  #versionOf(api: typeof Produce | typeof TxnOffsetCommit | typeof EndTxn) {
    return { version: Math.min(this.s.versionOf(api), this.isImplicit ? Infinity : ORIGINAL_UP_TO.get(api)!) };
  }
}

async function begin(s: Session) {
  const topic = await s.topic('t', 2);
  await s.setUp(FindCoordinator, { keyType: 1, coordinatorKeys: [s.name('x')] });
  const writer = new Writer(s, topic);
  await writer.init('first');
  return { topic, writer };
}

async function observe(s: Session, topic: Topic, label: string) {
  await readBack(s, topic, label, 1);
  const topics = [{ name: topic.name, partitions: [{ timestamp: -1 }] }];
  await s.send(label, ListOffsets, { replicaId: -1, isolationLevel: 1, topics });
  await s.send(label, OffsetFetch, { ...asking(s.name('g'), topic, [0]), requireStable: true });
}

export const TRANSACTION_STORIES = [
  story('Readers see a transaction once it commits', [...WRITER_APIS, Fetch, ListOffsets, OffsetFetch], async (s) => {
    if (s.versionOf(Produce) < 3) return;
    const { topic, writer } = await begin(s);
    await writer.work('to be committed', 1);
    await fill(s, topic, [batch()]);
    await observe(s, topic, 'open');
    await writer.end('commit', true);
    await observe(s, topic, 'committed');
    await writer.work('to be aborted', 2);
    await writer.end('abort', false);
    await observe(s, topic, 'aborted');
    await readBack(s, topic);
  }),

  story(
    'A transaction refuses strangers and steps out of order',
    WRITER_APIS,
    async (s) => {
      if (s.versionOf(Produce) < 3) return;
      const { topic, writer } = await begin(s);
      await writer.end('commit nothing', true);
      await writer.end('abort nothing', false);
      if (!writer.isImplicit) {
        await writer.write('before its partition is added');
        await writer.commitOffset('before its group is added', 1);
      }
      await writer.work('begin', 1);
      const strangers = {
        'unknown transactional id': { transactionalId: s.name('missing') },
        'another producer id': { producerId: 1e9 },
        'a future epoch': { producerEpoch: 9 },
      };
      for (const [label, claim] of Object.entries(strangers)) {
        await writer.add(label, claim);
        await writer.write(label, claim, 1);
        await writer.addGroup(label, claim);
        await writer.commitOffset(label, 9, { ...claim, groupId: s.name('other') });
        await writer.end(label, true, claim);
      }
      await writer.add('empty transactional id', { transactionalId: '' });
      await writer.end('empty transactional id', true, { transactionalId: '' });
      await writer.add('known and unknown partitions', {}, [1, 2, -1]);
      await writer.add('unknown topic', {}, [0], s.missingTopic());
      await writer.add('no partitions', {}, []);
      await writer.commitOffset('unknown topic', 9, committing(s.name('g'), s.missingTopic(), {}));
      await writer.commitOffset(
        'too long metadata',
        9,
        committing(s.name('g'), topic, { committedMetadata: 'm'.repeat(4097) }),
      );
      await s.send(
        'outside the transaction',
        Produce,
        writing(topic, batch(1, { ...writer.identity, baseSequence: 1 })),
      );
      const before = writer.identity;
      await writer.end('commit', true);
      await writer.end('commit again', true, before);
      await writer.end('abort what was committed', false, before);
      await writer.write('late', before);
      await observe(s, topic, 'in the end');
    },
    { runsOneByOne: true },
  ),

  story('A new producer fences the old one', WRITER_APIS, async (s) => {
    if (s.versionOf(Produce) < 3) return;
    const { topic, writer } = await begin(s);
    await writer.work('to be abandoned', 1);
    const next = new Writer(s, topic);
    await next.init('a successor');
    await writer.add('fenced');
    await writer.write('fenced');
    await writer.addGroup('fenced');
    await writer.commitOffset('fenced', 2);
    await writer.end('fenced', true);
    await observe(s, topic, 'after the fence');
    if (s.versionOf(InitProducerId) < 3) return;
    await writer.init('fenced', writer.identity);
    const before = next.identity;
    await next.init('a bump', before);
    await next.init('the same bump again', before);
    await next.init('another producer id', { producerId: 1e9, producerEpoch: 0 });
    for (const timeoutMs of [0, -1, 900_001])
      await next.init(`a timeout of ${timeoutMs}`, { transactionTimeoutMs: timeoutMs });
  }),

  story('Only a current member commits offsets in a transaction', [TxnOffsetCommit], async (s) => {
    const { writer } = await begin(s);
    const member = new ClassicMember(s, s.name('g'), 'a', 'one');
    await member.join('first');
    await writer.work('from outside', 1);
    const current = { ...member.claim, generationIdOrMemberEpoch: member.generationId };
    await writer.commitOffset('completing', 2, current);
    await member.sync('first', [member]);
    await writer.commitOffset('stable', 3, current);
    await writer.commitOffset('a stale generation', 4, { ...current, generationIdOrMemberEpoch: 0 });
    await writer.commitOffset('unknown member', 5, { ...current, memberId: 'stranger', groupInstanceId: null });
    await writer.commitOffset('fenced instance', 6, { ...current, memberId: 'stranger' });
    await writer.end('commit', true);
    await s.send('committed', OffsetFetch, asking(member.groupId));
  }),

  story('Transactions and producers are listed and described', [ListTransactions, FindCoordinator], async (s) => {
    await s.send('a transaction', FindCoordinator, { keyType: 1, key: 'a', coordinatorKeys: ['a', 'b'] });
    const { topic, writer } = await begin(s);
    const producers = (label: string, { name }: Topic, partitionIndexes: number[]) =>
      s.send(label, DescribeProducers, { topics: [{ name, partitionIndexes }] });
    await writer.describe('empty');
    await writer.work('open', 1);
    await writer.describe('open');
    await producers('open', topic, [0, 1, 2, -1]);
    await producers('unknown topic', s.missingTopic(), [0]);
    await producers('bad name', s.missingTopic('a b'), [0]);
    await s.send('odd ids', DescribeTransactions, { transactionalIds: ['', s.name('missing')] });
    for (const states of [[], ['Ongoing'], ['Empty'], ['ongoing'], ['Ongoing', 'nonsense']])
      await s.send(`states [${states.join()}]`, ListTransactions, { stateFilters: states });
    for (const pattern of [s.name('[xy]'), 'x', '', '('])
      await s.send(`pattern "${pattern.replace(s.prefix, '^')}"`, ListTransactions, {
        transactionalIdPattern: pattern,
      });
    await s.send('its producer id', ListTransactions, { producerIdFilters: [writer.identity.producerId] });
    await s.send('another producer id', ListTransactions, { producerIdFilters: [1e9] });
    await s.send('open for an hour', ListTransactions, { durationFilter: 3_600_000 });
    await writer.end('commit', true);
    await producers('committed', topic, [0]);
  }),

  story('An operator aborts a transaction in one partition', [WriteTxnMarkers], async (s) => {
    const { topic, writer } = await begin(s);
    await writer.init('second');
    await writer.work('hanging', 1);
    const abort = (label: string, { name }: Topic, partitionIndexes: number[], changes = {}) =>
      s.send(label, WriteTxnMarkers, {
        markers: [{ ...writer.identity, topics: [{ name, partitionIndexes }], ...changes }],
      });
    await abort('unknown topic', s.missingTopic(), [0]);
    await abort('unknown partition', topic, [2]);
    await abort('an old epoch', topic, [0], { producerEpoch: 0 });
    await abort('plain', topic, [0]);
    await readBack(s, topic, 'aborted', 1);
    await s.send('no markers', WriteTxnMarkers, {});
  }),
];
