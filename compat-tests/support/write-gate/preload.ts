// Loaded into a node with `node --import`. It lets a test hold back the node's writes to its journal and segments, as
// a very slow disk would, while the rest of the node runs on. The broker has no hook for this and cannot tell.
import fs from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { createServer } from 'node:http';
import { syncBuiltinESMExports } from 'node:module';
import { json } from 'node:stream/consumers';
import type { GateOrder, GateStatus, Store } from './gate.js';

let order: GateOrder = { hold: [] };
let waiting: (() => void)[] = [];
const violations = new Set<string>();

function guard(file: FileHandle, store: Store, path: string, isSynced: boolean): void {
  const writev = file.writev.bind(file);
  file.writev = async (buffers, position) => {
    if (!isSynced) violations.add(`${path} is written without O_DSYNC`);
    const sizeBytes = [...buffers].reduce((sum, buffer) => sum + buffer.byteLength, 0);
    if (order.pretend && order.hold.includes(store)) return { bytesWritten: sizeBytes, buffers };
    while (order.hold.includes(store)) await new Promise<void>((resume) => waiting.push(resume));
    return writev(buffers, position);
  };
}

const open = fs.promises.open;
fs.promises.open = async (path, flags, mode) => {
  const file = await open(path, flags, mode);
  const store = /\/(journal|segments)\//.exec(String(path))?.[1] as Store | undefined;
  const isSynced = typeof flags === 'number' && (flags & fs.constants.O_DSYNC) !== 0;
  if (store !== undefined) guard(file, store, String(path), isSynced);
  return file;
};
syncBuiltinESMExports();

// A POST replaces the order. Any request is answered with the status.
createServer((request, response) => {
  void (async () => {
    if (request.method === 'POST') {
      order = (await json(request)) as GateOrder;
      const resumed = waiting;
      waiting = [];
      for (const resume of resumed) resume();
    }
    const status: GateStatus = { heldCount: waiting.length, violations: [...violations] };
    response.setHeader('connection', 'close').end(JSON.stringify(status));
  })();
})
  .listen(Number(process.env.WRITE_GATE_PORT), '127.0.0.1')
  .unref();
