import { expect, test } from 'vitest';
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
