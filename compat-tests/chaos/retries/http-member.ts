// A member that fetches over HTTP, in a process of its own. It does what docs/retries.md asks of one.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logged } from './checker.js';
import { handle, plan } from './handler.js';

interface Claim {
  memberId?: string;
  generation?: number;
}

class Fenced extends Error {}

let claim: Claim = {};
/** It tells the broker which reply was the last to arrive. */
let receipt: string | undefined;
let urlAt = 0;
let isLeaving = false;

/** Repeats the call, on one node after another, until it is answered. */
async function post<Reply>(verb: string, body: object): Promise<Reply> {
  for (; ; await sleep(50)) {
    const options = {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ ...claim, ...body }),
    };
    const answer = await fetch(`${plan.urls[urlAt % plan.urls.length]}/v1/groups/${plan.group}/${verb}`, options)
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch(() => ({ status: 503, text: '' }));
    if (answer.status < 300) return JSON.parse(answer.text || '{}') as Reply;
    if (answer.status < 500 && answer.status !== 409) throw new Error(`${verb}: ${answer.text}`);
    if (answer.status === 409) throw new Fenced();
    urlAt += 1;
  }
}

async function serveOneReply(): Promise<void> {
  const { topic } = plan;
  const reply = await post<Required<Claim> & { receipt: string; messages: Logged[] }>('messages:fetch', {
    topics: [topic],
    waitMs: 500,
    maxBytes: 20_000,
    sessionTimeoutMs: 3000,
    receipt,
  });
  claim = { memberId: reply.memberId, generation: reply.generation };
  receipt = reply.receipt;
  const failedKeys = new Set<string>();
  const offsets: object[] = [];
  for (const { partition, offset, key, value } of reply.messages) {
    if (failedKeys.has(key)) continue;
    try {
      await handle({ partition, offset, key, value });
    } catch (error) {
      const { message, retriable } = error as Error & { retriable: boolean };
      await post('messages:fail', { topic, partition, offset, error: message, retriable });
      failedKeys.add(key);
      continue;
    }
    offsets.push({ topic, partition, offset: offset + 1 });
  }
  if (offsets.length > 0) await post('offsets:commit', { offsets });
}

process.once('SIGTERM', () => (isLeaving = true));
for (;;) {
  if (isLeaving) break;
  try {
    await serveOneReply();
  } catch (error) {
    if (!(error instanceof Fenced)) throw error;
    claim = { memberId: claim.memberId };
    await sleep(50);
  }
}
if (claim.memberId !== undefined) await post('members:leave', {});
process.exit();
