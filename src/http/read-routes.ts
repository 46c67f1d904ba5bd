import { z } from 'zod';
import { message, notices, place, readOptions, withMessages } from './message-replies.js';
import { route } from './route.js';

const landmark = z.enum(['earliest', 'latest']);
const offsets = z.array(z.strictObject({ partition: place.partition, offset: z.union([z.int().min(0), landmark]) }));

export const readRoutes = [
  route(
    'POST',
    '/v1/topics/:topic/messages:read',
    {
      summary: 'Read from given offsets, without a group',
      callers: 'anyone',
      quota: 'fetch',
      body: z.strictObject({
        offsets: offsets.min(1).optional().describe('Those of the last reply, to read on.'),
        from: landmark.optional().describe('Where to start in the partitions that `offsets` does not name.'),
        ...readOptions,
      }),
      reply: z.object({ messages: z.array(message), offsets, ...notices }),
    },
    ({ services, principal, params, body, signal }) =>
      withMessages(services, principal, body.maxBytes, (maxBytes) =>
        services.topicReads.read(principal, params.topic, { ...body, maxBytes }, signal),
      ),
  ),
];
