import { z } from 'zod';
import { Refusal } from '../control/refusal.js';
import { type Receipts, STATUSES } from '../service/publish/receipts.js';
import type { Work } from '../service/slices.js';
import { PUBLISH_BYTES_MAX, publishBody, readPublication } from './publish-body.js';
import { DetailedRefusal } from './refusals.js';
import { EncodedJson, route, UnparsedBody } from './route.js';

const RESULTS_PER_SLICE = 2048;
const ENDINGS = STATUSES.map((status) => `,"status":"${status}"}`);

const reply = z.object({
  results: z.array(z.object({ partition: z.int(), offset: z.int().nullable(), status: z.enum(STATUSES) })),
});

export const publishRoutes = [
  route<'/v1/topics/:topic/messages:publish', Buffer>(
    'POST',
    '/v1/topics/:topic/messages:publish',
    {
      summary: 'Store messages, and answer once a majority holds them',
      callers: 'anyone',
      quota: 'produce',
      unparsed: new UnparsedBody(publishBody, PUBLISH_BYTES_MAX),
      reply,
    },
    async ({ services, principal, params, body, signal }) => {
      const receipts = await services.publish.publish(principal, params.topic, readPublication(body), signal);
      if (receipts instanceof Refusal) return receipts;
      const chunks = await services.slicer.run(principal.tenant, 'plain', writeResults(receipts));
      if (receipts.refusal === undefined) return new EncodedJson([Buffer.from('{'), ...chunks, Buffer.from('}\n')]);
      return new DetailedRefusal(receipts.refusal, new EncodedJson(chunks));
    },
  ),
];

/** As the member of an object. */
function* writeResults({ partitions, offsets, statuses }: Receipts): Work<Buffer[]> {
  const chunks: Buffer[] = [];
  let text = '"results":[';
  for (let at = 0; at < offsets.length; at++) {
    const offset = offsets[at]! < 0 ? null : offsets[at];
    text += `${at === 0 ? '' : ','}{"partition":${partitions[at]},"offset":${offset}${ENDINGS[statuses[at]!]}`;
    if (at % RESULTS_PER_SLICE < RESULTS_PER_SLICE - 1) continue;
    chunks.push(Buffer.from(text, 'latin1'));
    yield void (text = '');
  }
  return [...chunks, Buffer.from(`${text}]`, 'latin1')];
}
