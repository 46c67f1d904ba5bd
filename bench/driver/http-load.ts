// Saturates a topic over HTTP. Like the Kafka driver it sends ready bytes, and checks what it reads without decoding it.
// It knows nothing of leaders or coordinators: its connections are spread evenly over the nodes.
import { randomBytes } from 'node:crypto';
import { Agent, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { discard } from '../../src/platform/discard.js';
import type { Scenario } from '../scenarios.js';
import { sum } from '../usage.js';

/** Producers wait while the group is this far behind, so the rate is one that it sustains. */
const UNREAD_BYTES_MAX = 32 * 1024 * 1024;
const FETCH_BYTES = 8 * 1024 * 1024;
/** Each value starts with its place in the request. */
const PLACE_DIGITS = 4;
const [PARTITION, VALUE, MESSAGES] = ['"partition":', '"value":"', ',"messages":['].map((text) =>
  Buffer.from(text),
) as [Buffer, Buffer, Buffer];
const OFFSET_BYTES = ',"offset":'.length;

interface Claim {
  memberId: string;
  generation: number;
  receipt: string;
  assignment: object[];
}

export class HttpLoad {
  acknowledgedCount = 0;
  readCount = 0;
  readonly messageBytes: number;
  private readonly agent = new Agent({ keepAlive: true });
  private readonly values: Buffer[];
  private readonly ready: Buffer;
  private readonly nextOffsets: number[];
  private readonly members: Partial<Claim>[];
  private readonly replies: Buffer[];
  private requestCount = 0;
  private isProducing = false;

  constructor(
    private readonly urls: readonly string[],
    private readonly topic: string,
    private readonly scenario: Scenario,
  ) {
    const { keyBytes, valueBytes, recordsPerBatch, batchesPerRequest, partitionCount } = scenario;
    const text = (length: number): string => randomBytes(length).toString('base64').slice(0, length);
    const messages = Array.from({ length: recordsPerBatch * batchesPerRequest }, (_, place) => ({
      key: keyBytes === 0 ? undefined : text(keyBytes),
      value: String(place).padStart(PLACE_DIGITS, '0') + text(valueBytes - PLACE_DIGITS),
    }));
    this.messageBytes = keyBytes + valueBytes;
    this.values = messages.map(({ value }) => Buffer.from(value));
    this.ready = Buffer.from(`"messages":${JSON.stringify(messages)}}`);
    this.nextOffsets = Array.from({ length: partitionCount }, () => 0);
    this.members = urls.map(() => ({}));
    this.replies = urls.map(() => Buffer.alloc(2 * FETCH_BYTES));
  }

  /** Resolves once the members have shared out the partitions, so that no record is given twice. */
  async join(): Promise<void> {
    const counts = () => this.members.map(({ assignment = [] }) => assignment.length);
    while (sum(counts()) < this.scenario.partitionCount || Math.max(...counts()) - Math.min(...counts()) > 1)
      for (const at of this.members.keys()) await this.fetch(at);
  }

  /** Resolves once all that was acknowledged has been read and committed. */
  async run(durationMs: number): Promise<void> {
    const endMs = performance.now() + durationMs;
    const { connectionCount, requestsInFlight } = this.scenario;
    this.isProducing = true;
    const producers = Array.from({ length: connectionCount * requestsInFlight }, (_, at) => this.produce(at, endMs));
    const producing = Promise.all(producers).finally(() => (this.isProducing = false));
    const consuming = this.members.map(async (_, at) => {
      while (this.isProducing || this.readCount < this.acknowledgedCount) await this.fetch(at);
    });
    await Promise.all([producing, ...consuming]);
    if (this.readCount !== this.acknowledgedCount)
      throw new Error(`${this.readCount} were read of ${this.acknowledgedCount}`);
  }

  close(): void {
    this.agent.destroy();
  }

  private async produce(at: number, endMs: number): Promise<void> {
    while (performance.now() < endMs) {
      if ((this.acknowledgedCount - this.readCount) * this.messageBytes > UNREAD_BYTES_MAX) await sleep(2);
      else {
        const opening = Buffer.from(`{"producerId":"bench-${at}","sequence":${this.requestCount++},`);
        await this.post(at, `topics/${this.topic}/messages:publish`, [opening, this.ready]);
        this.acknowledgedCount += this.values.length;
      }
    }
  }

  private async fetch(at: number): Promise<void> {
    const { topic, nextOffsets } = this;
    const { memberId, generation, receipt } = this.members[at]!;
    const body = {
      topics: [topic],
      memberId,
      generation,
      receipt,
      maxBytes: FETCH_BYTES,
      waitMs: 20,
      sessionTimeoutMs: 600_000,
    };
    const reply = await this.post(
      at,
      `groups/${topic}/messages:fetch`,
      [Buffer.from(JSON.stringify(body))],
      this.replies[at],
    );
    const messagesAt = reply.indexOf(MESSAGES);
    const claim = (this.members[at] = JSON.parse(`${reply.toString('utf8', 0, messagesAt)}}`) as Claim);
    const offsets = Array.from(this.verify(reply, messagesAt), (partition) => ({
      topic,
      partition,
      offset: nextOffsets[partition],
    }));
    if (offsets.length === 0) return;
    const commit = { memberId: claim.memberId, generation: claim.generation, offsets };
    await this.post(at, `groups/${topic}/offsets:commit`, [Buffer.from(JSON.stringify(commit))]);
  }

  /** Every offset must be the next of its partition, and every value one that was sent. Returns the partitions. */
  private verify(reply: Buffer, start: number): Set<number> {
    const partitions = new Set<number>();
    let at = start;
    const number = (end = Infinity): number => {
      let value = 0;
      for (; at < end && reply[at]! >= 0x30 && reply[at]! <= 0x39; at++) value = 10 * value + reply[at]! - 0x30;
      return value;
    };
    while ((at = reply.indexOf(PARTITION, at)) >= 0) {
      at += PARTITION.length;
      const partition = number();
      at += OFFSET_BYTES;
      const offset = number();
      if (offset !== this.nextOffsets[partition]!++)
        throw new Error(`partition ${partition} gave offset ${offset} out of turn`);
      const valueAt = (at = reply.indexOf(VALUE, at) + VALUE.length);
      const sent = this.values[number(at + PLACE_DIGITS)];
      at = valueAt + this.scenario.valueBytes;
      if (sent?.compare(reply, valueAt, at) !== 0)
        throw new Error(`offset ${offset} of partition ${partition} is not what was sent`);
      partitions.add(partition);
      this.readCount++;
    }
    return partitions;
  }

  private post(at: number, path: string, body: Buffer[], memory?: Buffer): Promise<Buffer> {
    const headers = { 'content-type': 'application/json', 'content-length': sum(body.map(({ length }) => length)) };
    return new Promise((resolve, reject) => {
      const url = `${this.urls[at % this.urls.length]}/v1/${path}`;
      const sent = request(url, { method: 'POST', agent: this.agent, headers }, (response) => {
        const sizeBytes = Number(response.headers['content-length'] ?? 0);
        const reply = memory?.subarray(0, sizeBytes) ?? Buffer.allocUnsafe(sizeBytes);
        let filledBytes = 0;
        response.on('data', (chunk: Buffer) => {
          filledBytes += chunk.copy(reply, filledBytes);
          discard(chunk);
        });
        response.on('error', reject);
        response.on('end', () =>
          response.statusCode! < 300 ? resolve(reply) : reject(new Error(`${path}: ${reply.toString('utf8', 0, 300)}`)),
        );
      });
      sent.on('error', reject).cork();
      for (const chunk of body) sent.write(chunk);
      sent.end();
    });
  }
}
