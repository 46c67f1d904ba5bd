import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../scripts/cluster/certificates.js';
import { createAgents } from './s3-agents.js';

const authority = new Authority();

// The connections share one buffer, which is sound only as long as Node's parser copies each body.
test.each([
  ['http', http, 'httpAgent'],
  ['https', https, 'httpsAgent'],
])('bodies that are read side by side over %s stay whole, and connections are used again', async (_, web, kind) => {
  const bodies = [3_000_000, 700_001, 1, 0].map((length) => randomBytes(length));
  const server = web.createServer(authority.issue({ CN: 'store' }), (request, reply) =>
    reply.end(bodies[Number(request.url.slice(1))]),
  );
  // Otherwise a pause of the machine would close the idle connections.
  server.keepAliveTimeout = 0;
  let connectionCount = 0;
  server.on('connection', () => connectionCount++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const agent = createAgents()[kind];
  onTestFinished(() => {
    agent.destroy();
    server.close();
  });
  const read = async (body, index) => {
    const options = { host: '127.0.0.1', port: server.address().port, path: `/${index}`, agent, ca: authority.ca };
    const [reply] = await once(web.get(options), 'response');
    const kept = [];
    for await (const chunk of reply) {
      kept.push(chunk);
      await setImmediate();
    }
    return Buffer.concat(kept).equals(body);
  };

  for (let round = 0; round < 3; round++) {
    expect(await Promise.all(bodies.map(read))).toEqual([true, true, true, true]);
    await setImmediate();
  }
  expect(connectionCount).toBe(bodies.length);
});
