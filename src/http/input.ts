import type { IncomingMessage } from 'node:http';
import type { z } from 'zod';
import { problem, type Reply } from './reply.js';

export const BODY_BYTES_MAX = 1024 * 1024;
const DETAIL_LENGTH_MAX = 500;

type Checked<Value> = { readonly value: Value } | Reply;

export function validate<Value>(schema: z.ZodType<Value>, given: unknown, subject: string): Checked<Value> {
  const result = schema.safeParse(given);
  if (result.success) return { value: result.data };
  const { path, message } = result.error.issues[0]!;
  return problem(400, `${[subject, ...path.map(String)].join('.')}: ${message}`.slice(0, DETAIL_LENGTH_MAX));
}

/** Any content type is read as JSON, so that `curl -d` works as it is. */
export async function readJson<Value>(request: IncomingMessage, schema: z.ZodType<Value>): Promise<Checked<Value>> {
  const bytes = await readBody(request);
  if (!Buffer.isBuffer(bytes)) return bytes;
  let given: unknown;
  try {
    given = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    // The parser's own message quotes the text, which may hold a password.
    return problem(400, 'The body is not JSON in UTF-8.');
  }
  return validate(schema, given, 'body');
}

function readBody(request: IncomingMessage): Promise<Buffer | Reply> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let sizeBytes = 0;
    // What comes after the limit is read and dropped, so that the client gets to see the answer.
    request.on('data', (chunk: Buffer) => {
      sizeBytes += chunk.length;
      if (sizeBytes <= BODY_BYTES_MAX) chunks.push(chunk);
      else resolve(problem(413, `A body can take at most ${BODY_BYTES_MAX} bytes.`));
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
    request.on('close', () => resolve(problem(400, 'The body was cut short.')));
  });
}
