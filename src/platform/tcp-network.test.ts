import { randomFillSync } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { tcpNetwork } from './tcp-network.js';

const quiet = { frame: () => true, badFrame() {}, drained() {}, closed() {} };

function frameOf(text) {
  const frame = Buffer.from(`....${text}`);
  frame.writeInt32BE(frame.length - 4);
  return frame;
}

// Accepted sockets get `onread` through a private field of Node's, which a new release could take away.
test('accepted and dialed connections read into the same reused memory', async () => {
  const buffers = [];
  const listener = await tcpNetwork.listen({ host: '127.0.0.1', port: 0 }, (link) => {
    link.frameBytesMax = 100;
    const frame = (buffer, start, end) => {
      buffers.push(buffer);
      link.send(frameOf(buffer.toString('utf8', start, end).toUpperCase()));
      return true;
    };
    return { ...quiet, frame };
  });
  const reply = await new Promise((resolve) => {
    const frame = (buffer, start, end) => {
      buffers.push(buffer);
      resolve(buffer.toString('utf8', start, end));
      return true;
    };
    const link = tcpNetwork.connect(listener.address, { ...quiet, frame });
    link.frameBytesMax = 100;
    link.send(frameOf('hello'));
  });
  await listener.close();
  expect(reply).toBe('HELLO');
  expect(buffers.length).toBe(2);
  expect(buffers[0] === buffers[1]).toBe(true);
});

test('a port that is taken is named in the error', async () => {
  const first = await tcpNetwork.listen({ host: '127.0.0.1', port: 0 }, () => quiet);
  await expect(tcpNetwork.listen(first.address, () => quiet)).rejects.toThrow(
    `cannot listen on 127.0.0.1:${first.address.port}`,
  );
  await first.close();
});

test('lent memory may be reused at once, however little the other side has read', async () => {
  const FRAME_COUNT = 40;
  const LENT_BYTES = 700_000;
  const checksums = [];
  let isReading = false;
  let accepted;
  const listener = await tcpNetwork.listen({ host: '127.0.0.1', port: 0 }, (link) => {
    accepted = link;
    link.frameBytesMax = 3 * LENT_BYTES;
    const frame = (buffer, start, end) => isReading && checksums.push(crc32(buffer.subarray(start, end))) > 0;
    return { ...quiet, frame };
  });
  const link = tcpNetwork.connect(listener.address, quiet);
  link.send(frameOf('hello'));
  await vi.waitUntil(() => accepted !== undefined && link.backlogBytes === 0, { timeout: 30_000 });

  const expected = [crc32('hello')];
  const lent = Buffer.alloc(LENT_BYTES);
  for (let index = 0; index < FRAME_COUNT; index++) {
    randomFillSync(lent);
    const own = frameOf(`(${index})`);
    own.writeInt32BE(own.length - 4 + 2 * LENT_BYTES);
    expected.push(crc32(Buffer.concat([Buffer.from('('), lent, Buffer.from(`${index})`), lent])));
    link.send(own, undefined, [
      { at: 5, bytes: lent },
      { at: own.length, bytes: lent },
    ]);
    if (index === 0) expect(link.backlogBytes).toBeLessThan(2 * LENT_BYTES);
  }
  expect(link.backlogBytes).toBeGreaterThan(0);
  lent.fill(0);
  isReading = true;
  accepted.resume();
  await vi.waitUntil(() => checksums.length === expected.length, { timeout: 30_000 });
  await listener.close();
  expect(checksums).toEqual(expected);
});
