// A member of a group over HTTP, which prints each message at least once. docs/http.md explains the loop.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';

interface Fetched {
  memberId: string;
  generation: number;
  receipt: string;
  messages: { topic: string; partition: number; offset: number }[];
}

const { values: flags } = parseArgs({
  options: {
    url: { type: 'string', default: 'http://127.0.0.1:9644' },
    group: { type: 'string', default: 'billing' },
    topic: { type: 'string', default: 'orders' },
  },
});

/** Sends the same body until it is answered. The answer is a success or a 409. */
async function post(verb: string, body: object): Promise<{ isFenced: boolean; text: string }> {
  const url = `${flags.url}/v1/groups/${encodeURIComponent(flags.group)}/${verb}`;
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  for (; ; await sleep(1000)) {
    const { status, text } = await fetch(url, { ...request, signal: AbortSignal.timeout(20_000) })
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch((error: Error) => ({ status: 503, text: (error.cause instanceof Error ? error.cause : error).message }));
    if (status < 300 || status === 409) return { isFenced: status === 409, text };
    if (status !== 429 && status < 500) throw new Error(`${verb} was refused: ${text}`);
    console.error(`${verb} failed, and will be sent again: ${status} ${text}`);
  }
}

/** Goes round the loop until a 409, and gives the id to join again with. */
async function consume(knownId: string | undefined): Promise<string | undefined> {
  let last: Partial<Fetched> = { memberId: knownId };
  for (;;) {
    // The receipt names the last reply that arrived, so that the messages of any lost one come again.
    const { memberId, generation, receipt } = last;
    const fetched = await post('messages:fetch', { topics: [flags.topic], memberId, generation, receipt });
    if (fetched.isFenced) {
      console.error(`Joining again: ${fetched.text}`);
      return memberId;
    }
    const reply = (last = JSON.parse(fetched.text) as Fetched);
    const nextOffsets = new Map<number, object>();
    for (const message of reply.messages) {
      console.log(JSON.stringify(message));
      nextOffsets.set(message.partition, {
        topic: message.topic,
        partition: message.partition,
        offset: message.offset + 1,
      });
    }
    if (nextOffsets.size === 0) continue;
    const commit = { memberId: reply.memberId, generation: reply.generation, offsets: [...nextOffsets.values()] };
    if ((await post('offsets:commit', commit)).isFenced) return reply.memberId;
  }
}

for (let memberId: string | undefined; ; await sleep(1000)) memberId = await consume(memberId);
