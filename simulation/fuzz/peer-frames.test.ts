import { expect, test, vi } from 'vitest';
import { FRAME_PREFIX_BYTES, type Link } from '../../src/platform/network.js';
import { dial } from '../../src/replication/handshake.js';
import { APPEND_HEADER_BYTES, FrameKind, sendAppends, sendJson } from '../../src/replication/messages.js';
import { BatchField, stampBatch } from '../../wire/batch.js';
import { taggedBatch } from '../clients/batches.js';
import { CLUSTER_SECRET, type Machine, PEER_PORT } from '../machine.js';
import { expectStory, type Stage } from '../stories/stage.js';
import { framed, mutate } from './mutate.js';
import { RawLink } from './raw-link.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const FRAME_COUNT = Number(process.env.SIMULATION_SEEDS ?? 500);
const CLOSE_MS_MAX = 2000;

/** The frame that `send` writes, without its prefix. */
function capture(send: (link: Link) => void): Buffer {
  let body!: Buffer;
  send({ send: (frames: Buffer) => void (body = Buffer.from(frames.subarray(FRAME_PREFIX_BYTES))) } as Link);
  return body;
}

/** Connects as a fourth node, and returns the proof that it would send next. */
async function greet(stage: Stage, machine: Machine, secret: string): Promise<{ raw: RawLink; proof: Buffer }> {
  const { cluster, world } = stage;
  const raw = new RawLink(cluster, machine, PEER_PORT);
  await stage.until('the challenge has come', () => raw.frames.length > 0);
  const self = { nodeId: 3, processId: 1, clusterId: machine.node!.clusterId, secret };
  let proof!: Buffer;
  const handshake = dial(self, 'data', world.dice, (message) => (proof = capture((link) => sendJson(link, message))));
  handshake.next();
  handshake.next(JSON.parse(raw.frames.pop()!.toString('utf8', 1)));
  return { raw, proof };
}

test('without the secret, nothing gets past the handshake', () =>
  expectStory({}, async (stage) => {
    const { world } = stage;
    const [a, b] = stage.voters;
    for (let count = 0; count < FRAME_COUNT; count++) {
      const { raw, proof } = await greet(stage, b, 'another secret');
      const json = world.dice.pick(['null', '[]', '7', '{"claim":"{","proof":""}', '{"claim":{},"proof":[]}']);
      const body = world.dice.chance(0.1) ? Buffer.from(`\x01${json}`) : mutate(proof, world.dice);
      raw.link.send(world.dice.chance(0.9) ? framed(body) : mutate(framed(proof), world.dice));
      expect(await world.until(() => raw.isClosed, CLOSE_MS_MAX)).toBe(true);
      expect(raw.frames).toEqual([]);
    }
    await stage.write(a);
  }));

test('a follower takes no damaged batch and survives any broken frame from a peer', () =>
  expectStory({}, async (stage) => {
    const { world } = stage;
    const { dice } = world;
    const [a, b] = stage.voters;
    await stage.write(a);
    await stage.heal();
    const { state } = stage.copyOn(b)!.log;
    const batch = taggedBatch(0, stage.batch());
    stampBatch(batch, 0, state.endOffset, state.lastEpoch);
    batch.writeInt32BE(~batch.readInt32BE(BatchField.Crc), BatchField.Crc);
    const append = {
      logId: state.identity.logId,
      epoch: state.lastEpoch,
      previous: state.end,
      batchEpoch: state.lastEpoch,
      commitOffset: 0,
      startOffset: 0,
      deletedOffset: 0,
      cleanOffset: 0,
      horizonOffset: 0,
      confirmRound: 0,
      batchBytes: batch.length,
      batches: { chunks: [batch], sizeBytes: batch.length, endOffset: state.endOffset + 1, pooled: undefined },
    };
    const frame = capture((link) => sendAppends(link, [append]));
    // What a peer says of epochs and offsets is trusted, so only the length and the batch are changed.
    const trusted = frame.subarray(0, 1 + APPEND_HEADER_BYTES - 4);
    const drawBodies = [
      () => Buffer.concat([trusted, mutate(frame.subarray(trusted.length), dice)]),
      () => Buffer.concat([trusted, mutate(frame.subarray(trusted.length), dice)]),
      () => frame.subarray(0, dice.integer(2, frame.length)),
      () => Buffer.concat([Buffer.from([dice.integer(FrameKind.Acknowledgements, 255)]), dice.bytes(36)]),
      () => Buffer.concat([Buffer.from([FrameKind.Json]), mutate(Buffer.from('{"kind":"sync","logId":1}'), dice)]),
    ];
    for (let count = 0; count < FRAME_COUNT; count++) {
      const { raw, proof } = await greet(stage, b, CLUSTER_SECRET);
      raw.link.send(framed(proof));
      await stage.until('the node has proved itself', () => raw.frames.length > 0);
      raw.link.send(framed(dice.pick(drawBodies)()));
      expect(await world.until(() => raw.isClosed, CLOSE_MS_MAX)).toBe(true);
      expect(state.end).toEqual(append.previous);
    }
    await stage.write(a);
  }));
