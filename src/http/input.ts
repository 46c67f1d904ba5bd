import type { IncomingMessage } from 'node:http';
import type { z } from 'zod';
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

  /** The body counts against the budget until `use` has finished. */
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
      return Buffer.isBuffer(body) ? await use(body) : body;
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
  return new Promise<Buffer | Reply>((resolve) => {
    let chunks: Buffer[] | undefined = [];
    let sizeBytes = 0;
    const finish = (outcome: Buffer | Reply): void => {
      chunks = undefined;
      resolve(outcome);
    };
    if (request.destroyed) finish(cutShort());
    else if (Number(request.headers['content-length']) > bytesMax) finish(tooLarge());
    // What comes after a refusal is read and dropped, so that the client gets to see the answer.
    request.on('data', (chunk: Buffer) => {
      if (chunks === undefined) return;
      sizeBytes += chunk.length;
      if (sizeBytes > bytesMax) finish(tooLarge());
      else if (take(chunk.length)) chunks.push(chunk);
      else finish(problem(429, 'Too many bytes of requests are waiting on this node.'));
    });
    request.on('end', () => chunks && finish(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks)));
    request.on('close', () => chunks && finish(cutShort()));
  });
}
