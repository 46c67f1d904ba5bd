// What the machine can do with no broker in the way.
import { once } from 'node:events';
import { connect } from 'node:net';
import { Child } from '../../scripts/cluster/child.js';
import { freePort, LOOPBACK } from '../../scripts/cluster/ports.js';
import { allocateAligned } from '../../src/platform/aligned-memory.js';
import { NodeDisk } from '../../src/platform/node-disk.js';

const CHUNK_BYTES = 1024 * 1024;
const WRITER_COUNT = 4;

/** Synced, direct appends to several files at once. */
export async function diskBytesPerSecond(directory: string, durationMs: number): Promise<number> {
  const disk = new NodeDisk(directory);
  const chunk = allocateAligned(CHUNK_BYTES).fill('x');
  const names = Array.from({ length: WRITER_COUNT }, (_, index) => `limit-${index}`);
  const startMs = performance.now();
  let totalBytes = 0;
  const append = async (name: string) => {
    const file = await disk.open(name, 'create');
    for (let at = 0; performance.now() - startMs < durationMs; at += CHUNK_BYTES) {
      await file.write([chunk], at);
      totalBytes += CHUNK_BYTES;
    }
    await file.close();
  };
  await Promise.all(names.map(append));
  const bytesPerSecond = (1000 * totalBytes) / (performance.now() - startMs);
  for (const name of names) await disk.remove(name);
  return bytesPerSecond;
}

const SOURCE = `
  const chunk = Buffer.alloc(${CHUNK_BYTES}, 'x');
  const pour = (socket) => socket.write(chunk, (error) => error || pour(socket));
  require('node:net')
    .createServer((socket) => pour(socket.on('error', () => {})))
    .listen(Number(process.argv[1]), '${LOOPBACK}', () => console.log('listening'));`;

/** One TCP connection from another process. */
export async function loopbackBytesPerSecond(durationMs: number): Promise<number> {
  const port = await freePort();
  const source = new Child([process.execPath, '--eval', SOURCE, String(port)]);
  await source.waitUntil('the source to listen', () => source.lines.length > 0);
  const startMs = performance.now();
  let totalBytes = 0;
  const callback = (bytes: number) => {
    totalBytes += bytes;
    if (performance.now() - startMs >= durationMs) socket.destroy();
    return true;
  };
  const socket = connect({ host: LOOPBACK, port, onread: { buffer: Buffer.alloc(CHUNK_BYTES), callback } });
  await once(socket, 'close');
  const bytesPerSecond = (1000 * totalBytes) / (performance.now() - startMs);
  await source.end('SIGKILL');
  return bytesPerSecond;
}
