// The connections to S3. Left to itself, Node reads a socket into a fresh buffer of 64 KiB each time, and a replay
// spends a fifth of its CPU on making and collecting those.
import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { OnReadOpts, Socket } from 'node:net';

const SOCKETS_MAX = 256;
/** Every connection reads into this. The HTTP parser copies what it keeps. */
const sharedReadBuffer = Buffer.allocUnsafeSlow(512 * 1024);

type Connect = (options: { onread: OnReadOpts }) => Socket;

export interface Agents {
  readonly httpAgent: HttpAgent;
  readonly httpsAgent: HttpsAgent;
}

export function createAgents(): Agents {
  const options = { keepAlive: true, maxSockets: SOCKETS_MAX };
  return { httpAgent: withReadBuffer(new HttpAgent(options)), httpsAgent: withReadBuffer(new HttpsAgent(options)) };
}

function withReadBuffer<Kind extends HttpAgent>(agent: Kind): Kind {
  const connect = (agent as Kind & { createConnection: Connect }).createConnection.bind(agent);
  const createConnection: Connect = (options) => {
    const callback = (length: number): boolean => {
      socket.emit('data', sharedReadBuffer.subarray(0, length));
      return true;
    };
    const socket: Socket = connect({ ...options, onread: { buffer: sharedReadBuffer, callback } });
    return socket;
  };
  return Object.assign(agent, { createConnection });
}
