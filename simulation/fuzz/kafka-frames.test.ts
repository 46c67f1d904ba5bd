import { expect, test, vi } from 'vitest';
import { SERVED_APIS } from '../../src/kafka/served-apis.js';
import { FRAME_PREFIX_BYTES } from '../../src/platform/network.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { JoinGroup } from '../../wire/generated/join-group.js';
import { Produce } from '../../wire/generated/produce.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import { encodeBatch } from '../../wire/records.js';
import { createTopic } from '../clients/admin.js';
import { type ClientCodec, encodeFrame } from '../clients/connection.js';
import { KAFKA_PORT } from '../machine.js';
import { expectStory } from '../stories/stage.js';
import { framed, mutate } from './mutate.js';
import { RawLink } from './raw-link.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const FRAME_COUNT = Number(process.env.SIMULATION_SEEDS ?? 2500);
const ANSWER_MS_MAX = 10_000;
/** These may be asked to wait for as long as the client likes, or not to answer. */
const MAY_STAY_SILENT = [Produce.key, Fetch.key, JoinGroup.key, SyncGroup.key];

/** Holds the fields of most APIs at once. Each encoder takes those that it knows. */
function sampleRequest(topicId: string): object {
  const records = encodeBatch([{ key: Buffer.from('key'), value: Buffer.from('value'), timestampMs: 1 }]);
  const partitions = [{ partition: 0, partitionIndex: 0, partitionMaxBytes: 1000, committedOffset: 1, timestamp: 1 }];
  const topic = { name: 'fuzzed', topic: 'fuzzed', topicId, numPartitions: 1, replicationFactor: 1, partitions };
  return {
    acks: -1,
    timeoutMs: 100,
    topicData: [{ ...topic, partitionData: [{ index: 0, records }] }],
    topics: [{ ...topic, partitionIndexes: [0] }],
    validateOnly: true,
    key: 'group',
    coordinatorKeys: ['group'],
    groupId: 'group',
    sessionTimeoutMs: 100,
    protocolType: 'consumer',
    protocols: [{ name: 'range', metadata: Buffer.from('metadata') }],
    assignments: [{ memberId: 'member', assignment: Buffer.from('assignment') }],
    members: [{ memberId: 'member' }],
    resources: [{ resourceType: 2, resourceName: 'fuzzed' }],
  };
}

test('a live node answers or hangs up on any mutated request, and its other data is untouched', () =>
  expectStory({ nodeCount: 1, settings: { 'delete.topic.enable': false } }, async (stage) => {
    const { cluster, world } = stage;
    const { dice } = world;
    const [only] = stage.voters;
    await stage.write(only, 3);
    const fuzzed = await createTopic(cluster, 'fuzzed', 1);
    // A mutated DeleteRecords can be a valid one.
    cluster.historyOf(fuzzed.partitions[0]!).deletableOffset = Infinity;
    const request = sampleRequest(fuzzed.topicId);
    const codecs = [...SERVED_APIS.values()].map(({ codec }) => codec as ClientCodec<unknown, unknown>);
    const outcomes = { answered: 0, closed: 0 };
    for (let count = 0; count < FRAME_COUNT; count++) {
      const codec = dice.pick(codecs);
      const frame = encodeFrame(codec, dice.integer(codec.versions.min, codec.versions.max), count, request);
      const body = mutate(frame.subarray(FRAME_PREFIX_BYTES), dice);
      const keepsFraming = dice.chance(0.9);
      const raw = new RawLink(cluster, only, KAFKA_PORT);
      raw.link.send(keepsFraming ? framed(body) : mutate(frame, dice));
      const mustReact = keepsFraming && (body.length < 2 || !MAY_STAY_SILENT.includes(body.readInt16BE(0)));
      const hasReacted = await world.until(() => raw.isClosed || raw.frames.length > 0, mustReact ? ANSWER_MS_MAX : 10);
      expect(hasReacted || !mustReact, `no reaction to ${body.toString('hex')}`).toBe(true);
      if (hasReacted) outcomes[raw.frames.length > 0 ? 'answered' : 'closed']++;
      raw.link.close('done');
    }
    expect(Math.min(outcomes.answered, outcomes.closed)).toBeGreaterThan(FRAME_COUNT / 10);
    await stage.write(only);
    expect(stage.history.endOffset).toBe(4);
  }));
