import { z } from 'zod';
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import { NO_STORE_ADVICE } from '../service/payloads/service.js';
import { payloadLink, place } from './message-replies.js';
import { route } from './route.js';

const NO_STORE = new Refusal(ErrorCode.InvalidRequest, `${NO_STORE_ADVICE}.`);

const sha256 = z
  .string()
  .regex(/^[0-9a-f]{64}$/i, 'expected 64 hexadecimal digits')
  .transform((digits) => digits.toLowerCase());

export const payloadRoutes = [
  route(
    'POST',
    '/v1/topics/:topic/uploads',
    {
      summary: 'Open a session in which to upload one large value, which messages:publish then names',
      callers: 'anyone',
      body: z.strictObject({ sizeBytes: z.int().min(1), sha256 }),
      reply: z.object({
        uploadId: z.string(),
        method: z.literal('PUT'),
        url: z.string(),
        headers: z.record(z.string(), z.string()).describe('To be sent with the PUT.'),
        expiresAt: z.string(),
      }),
      status: 201,
    },
    ({ services, principal, params, body }) =>
      services.directPath?.openUpload(principal, params.topic, body) ?? NO_STORE,
  ),
  route(
    'POST',
    '/v1/topics/:topic/payloads:locate',
    {
      summary: "Get a short-lived URL and the hash of a record's large value",
      callers: 'anyone',
      body: z.strictObject({ partition: place.partition, offset: z.int().min(0) }),
      reply: z.object({ payload: payloadLink.nullable().describe('Null if the value lies in the record itself.') }),
    },
    ({ services, principal, params, body }) =>
      services.directPath?.findPayload(principal, { ...body, topic: params.topic }) ?? { payload: null },
  ),
];
