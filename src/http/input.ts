import type { IncomingMessage } from 'node:http';
import type { z } from 'zod';
import { discard } from '../platform/discard.js';
import { giveBack, lease } from '../platform/leases.js';
import { problem, type Reply } from './reply.js';

export const BODY_BYTES_MAX = 1024 * 1024;
/** Of all the requests that have no answer yet. One tenant gets half, so that it cannot shut the others out. */
export const HELD_BYTES_MAX = 128 * 1024 * 1024;
const DETAIL_LENGTH_MAX = 500;

export type Checked<Value> = { readonly value: Value } | Reply;

export function validate<Value>(schema: z.ZodType<Value>, given: unknown, subject: string): Checked<Value> {
  const result = schema.safeParse(given);
  if (result.success) return { value: result.data };
  const { path, message } = result.error.issues[0]!;
  return problem(400, `${[subject, ...path.map(String)].join('.')}: ${message}`.slice(0, DETAIL_LENGTH_MAX));
}

export function parseJson<Value>(bytes: Buffer, schema: z.ZodType<Value>): Checked<Value> {
  let given: unknown;
  try {
    given = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    // The parser's own message quotes the text, which may hold a password.
    return problem(400, 'The body is not JSON in UTF-8.');
  }
  return validate(schema, given, 'body');
}

/** Reads requests' bodies, within a budget of memory. */
export class Bodies {
  private heldBytes = 0;
  private readonly heldByTenant = new Map<string, number>();

  /** The body counts against the budget, and its memory is good, until `use` has finished. */
  async read(
    request: IncomingMessage,
    tenant: string,
    bytesMax: number,
    use: (body: Buffer) => Promise<Reply>,
  ): Promise<Reply> {
    let takenBytes = 0;
    const take = (sizeBytes: number): boolean => {
      takenBytes += sizeBytes;
      const ofTenant = this.add(tenant, sizeBytes);
      // Small ones always fit, so that commits go on while large publishes wait.
      return takenBytes <= 16 * 1024 || (ofTenant <= HELD_BYTES_MAX / 2 && this.heldBytes <= HELD_BYTES_MAX);
    };
    try {
      const body = await collect(request, bytesMax, take);
      if (!Buffer.isBuffer(body)) return body;
      const reply = await use(body);
      giveBack(body);
      return reply;
    } finally {
      this.add(tenant, -takenBytes);
    }
  }

  private add(tenant: string, sizeBytes: number): number {
    const sum = (this.heldByTenant.get(tenant) ?? 0) + sizeBytes;
    this.heldBytes += sizeBytes;
    if (sum === 0) this.heldByTenant.delete(tenant);
    else this.heldByTenant.set(tenant, sum);
    return sum;
  }
}

function collect(request: IncomingMessage, bytesMax: number, take: (sizeBytes: number) => boolean) {
  const tooLarge = (): Reply => problem(413, `A body can take at most ${bytesMax} bytes.`);
  const cutShort = (): Reply => problem(400, 'The body was cut short.');
  const declaredBytes = Number(request.headers['content-length'] ?? 0);
  return new Promise<Buffer | Reply>((resolve) => {
    // Each chunk is copied as it comes, since those that are kept for a while are costly to collect.
    let memory: Buffer | undefined = lease(Math.min(declaredBytes, BODY_BYTES_MAX));
    let sizeBytes = 0;
    const finish = (outcome: Buffer | Reply): void => {
      memory = undefined;
      resolve(outcome);
    };
    if (request.destroyed) finish(cutShort());
    else if (declaredBytes > bytesMax) finish(tooLarge());
    // What comes after a refusal is read and dropped, so that the client gets to see the answer.
    request.on('data', (chunk: Buffer) => {
      if (memory === undefined) return;
      const neededBytes = sizeBytes + chunk.length;
      if (neededBytes > bytesMax) return finish(tooLarge());
      if (!take(chunk.length)) return finish(problem(429, 'Too many bytes of requests are waiting on this node.'));
      if (neededBytes > memory.length) {
        const outgrown = memory;
        memory = lease(Math.min(2 * neededBytes, declaredBytes || bytesMax));
        outgrown.copy(memory, 0, 0, sizeBytes);
        giveBack(outgrown);
      }
      sizeBytes += chunk.copy(memory, sizeBytes);
      discard(chunk);
    });
    request.on('end', () => memory && finish(memory.subarray(0, sizeBytes)));
    request.on('close', () => memory && finish(cutShort()));
  });
}
