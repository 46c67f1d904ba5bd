// Both ends of the direct path: large values go to the store and come from it by short-lived URLs.
import { randomUUID } from 'node:crypto';
import type { EachMessagePayload, IHeaders, KafkaMessage, Message } from 'kafkajs';
import { INLINE_VALUE_BYTES_MAX, PAYLOAD_HEADER, REFERENCES_CLIENT_SUFFIX } from '../../wire/payload-terms.js';
import { type BrokerAddress, BrokerHttp } from './broker-http.js';
import { download, Passing, PayloadError, type PayloadLink, persist, sha256Of, upload } from './payloads-transfer.js';

const PATIENCE_MS = 120_000;
/** The broker reads each upload through before it publishes it. */
const PUBLISH_TIMEOUT_MS = 75_000;

export interface PayloadOptions extends BrokerAddress {
  /** For how long a step that fails for a passing reason is tried again. By default two minutes. */
  readonly patienceMs?: number | undefined;
}

export interface Published {
  readonly partition: number;
  readonly offset: number;
}

/** A consumer with such a `clientId` gets a header in place of each large value, which `Payloads` then resolves. */
export function withReferences(clientId: string): string {
  return clientId + REFERENCES_CLIENT_SUFFIX;
}

/**
 * Sends and reads large values without passing them through a Kafka connection.
 *
 *     const payloads = new Payloads({ url: 'http://127.0.0.1:9644' });
 *     await payloads.send({ topic: 'scans', messages: [{ key: 'a', value: scan }] });
 *     await consumer.run({ eachMessage: payloads.eachMessage(async ({ message }) => show(message.value)) });
 */
export class Payloads {
  private readonly http: BrokerHttp;
  private readonly patienceMs: number;
  private readonly producerId = randomUUID();
  private sequence = 0;
  private lastSend: Promise<unknown> = Promise.resolve();

  constructor(options: PayloadOptions) {
    this.http = new BrokerHttp(options);
    this.patienceMs = options.patienceMs ?? PATIENCE_MS;
  }

  /** Uploads the values above 256 KiB, and publishes every message once. Calls are published in the order of their making. */
  send({ topic, messages }: { readonly topic: string; readonly messages: readonly Message[] }): Promise<Published[]> {
    const prepared = this.prepare(topic, messages);
    const sent = Promise.allSettled([prepared, this.lastSend]).then(async () => {
      const body = {
        messages: await prepared,
        encoding: 'base64',
        producerId: this.producerId,
        sequence: this.sequence++,
      };
      const publish = () => this.post<{ results: Published[] }>(topic, 'messages:publish', body, PUBLISH_TIMEOUT_MS);
      const { results } = await persist(this.patienceMs, publish);
      return results.map(({ partition, offset }) => ({ partition, offset }));
    });
    this.lastSend = sent.catch(() => undefined);
    return sent;
  }

  /** The message with its value, whose hash has been verified. One that has its value already is returned as it is. */
  async resolve(
    { topic, partition, message }: Pick<EachMessagePayload, 'topic' | 'partition' | 'message'>,
    heartbeat?: () => Promise<void>,
  ): Promise<KafkaMessage> {
    const { [PAYLOAD_HEADER]: marks, ...others } = message.headers ?? {};
    if (marks === undefined || message.value?.length !== 0) return message;
    const value = await persist(this.patienceMs, async () => {
      await heartbeat?.();
      // Any producer can write such a header, so the broker is asked, and nothing in the header is used.
      const place = { partition, offset: Number(message.offset) };
      const { payload } = await this.post<{ payload: PayloadLink | null }>(topic, 'payloads:locate', place);
      return payload && download(this.http, payload, heartbeat);
    });
    if (value === null) return message;
    // The broker's own comes last.
    const own = [marks].flat().slice(0, -1);
    const headers: IHeaders =
      own.length === 0 ? others : { ...others, [PAYLOAD_HEADER]: own.length === 1 ? own[0] : own };
    return { ...message, value, headers } as KafkaMessage;
  }

  /** Wraps a handler, which then sees every value. If one cannot be had, this throws and the record is not skipped. */
  eachMessage<Payload extends EachMessagePayload>(
    handle: (payload: Payload) => Promise<void>,
  ): (payload: Payload) => Promise<void> {
    return async (payload) => handle({ ...payload, message: await this.resolve(payload, () => payload.heartbeat()) });
  }

  private async prepare(topic: string, messages: readonly Message[]): Promise<object[]> {
    const prepared: object[] = [];
    for (const { key, value, headers = {}, partition, timestamp } of messages) {
      const bytes = typeof value === 'string' ? Buffer.from(value) : value;
      const isLarge = bytes !== null && bytes.length > INLINE_VALUE_BYTES_MAX;
      prepared.push({
        key: base64(key),
        ...(isLarge ? { uploadId: await this.upload(topic, bytes) } : { value: base64(bytes) }),
        headers: Object.entries(headers).flatMap(([name, values]) =>
          [values].flat().map((each) => ({ key: name, value: base64(each) })),
        ),
        partition,
        timestamp: timestamp === undefined ? undefined : Number(timestamp),
      });
    }
    return prepared;
  }

  private async upload(topic: string, value: Buffer): Promise<string> {
    const facts = { sizeBytes: value.length, sha256: await sha256Of(value) };
    type Session = { uploadId: string; url: string; headers: Record<string, string> };
    const open = (): Promise<Session> => this.post(topic, 'uploads', facts);
    let session: Session | undefined;
    let tryCount = 0;
    return persist(this.patienceMs, async () => {
      // A session counts against quotas, so it is kept for a few tries. Its URL may name a node that has gone.
      if (session === undefined || ++tryCount % 3 === 0) session = await open();
      await upload(this.http, session, value);
      return session.uploadId;
    });
  }

  private async post<Reply>(topic: string, verb: string, body: object, timeoutMs?: number): Promise<Reply> {
    const { status, json, url } = await this.http.post(`topics/${encodeURIComponent(topic)}/${verb}`, body, {
      timeoutMs,
    });
    if (status < 300) return json as Reply;
    const problem = `${verb} at ${url}: ${json.detail ?? `status ${status}`}`;
    if (status >= 500) this.http.passOver(url);
    // kafkajs fetches again after an error that it may retry, and so gets past a record that has gone meanwhile.
    throw status >= 500 || status === 429
      ? new Passing(problem)
      : new PayloadError(problem, json.code === 'ResourceNotFound');
  }
}

function base64(bytes: Buffer | string | null | undefined): string | null {
  return bytes === null || bytes === undefined ? null : Buffer.from(bytes).toString('base64');
}
