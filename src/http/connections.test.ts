import type { Socket } from 'node:net';
import { expect, test } from 'vitest';
import { Metrics } from '../telemetry/metrics.js';
import { Connections, CONNECTIONS_MAX, STRANGERS_MIN } from './connections.js';

test('neither a tenant nor strangers that fill the port keep another tenant out', () => {
  const connections = new Connections(new Metrics());
  const closed: Record<string, number> = {};
  let remotePort = 0;
  const dial = (tenant: string, count: number) => {
    for (let index = 0; index < count; index++) {
      const destroy = () => (closed[tenant] = (closed[tenant] ?? 0) + 1);
      const socket = { remoteAddress: '::1', remotePort: remotePort++, once() {}, destroy } as unknown as Socket;
      connections.add(socket);
      if (tenant !== 'nobody') connections.welcome(socket, { tenant, user: 'app' });
    }
  };
  dial('early', 10);
  dial('greedy', CONNECTIONS_MAX - 10);
  dial('late', 5);
  expect(closed).toEqual({ greedy: 5 });
  dial('nobody', 1000);
  expect(closed).toEqual({ greedy: 5 + STRANGERS_MIN, nobody: 1000 - STRANGERS_MIN });
});
