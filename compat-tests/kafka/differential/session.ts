// One run of a story against one broker. It keeps every request and reply, to be compared with the other broker's.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../../scripts/cluster/index.js';
import { type ClientCodec, ConnectionClosedError, WireClient } from '../../../scripts/cluster/wire-client.js';
import type { ApiIdentity } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import { CreateTopics } from '../../../wire/generated/create-topics.js';
import { Reader } from '../../../wire/reader.js';
import { Writer } from '../../../wire/writer.js';
import { succeeded } from '../../support/probe.js';
import { listOffset, SpecialTime } from '../../support/requests.js';
import { first, range, settlesWithin } from '../../support/values.js';
import { changesMetadata, MetadataBarrier } from './metadata-barrier.js';

/** Far longer than any reply takes. It turns a request that hangs into a difference with a name. */
const PATIENCE_MS = 20_000;
const POLL_MS = 10;

export interface Step {
  label: string;
  api: ApiIdentity;
  version: number;
  request: unknown;
  reply: unknown;
  /** If not, the step only introduces the ids in its reply. */
  isCompared: boolean;
}

export interface Story {
  title: string;
  /**
   * The story is run for each version of each of these, all at once, with other APIs at their newest. Without any, it
   * is run once, and may change what the whole broker shares.
   */
  subjects: readonly ApiIdentity[];
  /** For a story in which Kafka's answer to one version depends on what other versions are asking at that moment. */
  runsOneByOne: boolean;
  tell(session: Session): Promise<void>;
}

export interface Subject {
  api: ApiIdentity;
  version: number;
}

export function story(
  title: string,
  subjects: Story['subjects'],
  tell: Story['tell'],
  { runsOneByOne = false } = {},
): Story {
  return { title, subjects, tell, runsOneByOne };
}

/** Has every field by which a request can refer to a topic, so it can be spread into any version of any API. */
export interface Topic {
  name: string;
  topic: string;
  topicId: string;
}

export interface SendOptions {
  version?: number;
  /** The name of a further connection, for a request that is going to wait. */
  on?: string;
  /** By default, node 0. */
  nodeId?: number;
}

export class Session {
  readonly steps: Step[] = [];
  readonly startedMs = Date.now();
  readonly #clients = new Map<string, WireClient>();
  readonly #barrier: MetadataBarrier;

  /** `addresses` is indexed by node id. `prefix` keeps this run's topics and groups apart from those of the runs beside it. */
  constructor(
    readonly addresses: readonly string[],
    readonly prefix: string,
    readonly subject?: Subject,
    readonly isKafka = false,
  ) {
    // No run has the number 0, so lists are compared without this group.
    this.#barrier = new MetadataBarrier(`run0-${prefix}marks`);
  }

  versionOf(api: ApiIdentity): number {
    return api === this.subject?.api ? this.subject.version : api.versions.max;
  }

  name(suffix: string): string {
    return this.prefix + suffix;
  }

  /** A topic that does not exist, by name or by id. */
  missingTopic(name = this.name('missing')): Topic {
    return { name, topic: name, topicId: 'bm8tc3VjaC10b3BpYy1pZA' };
  }

  /** Creates a topic, off the record, and waits until its partitions serve. */
  async topic(suffix: string, numPartitions = 1, settings: Record<string, string | number> = {}): Promise<Topic> {
    const name = this.name(suffix);
    const configs = Object.entries(settings).map(([key, value]) => ({ name: key, value: String(value) }));
    const topics = [{ name, numPartitions, replicationFactor: 1, configs }];
    const { topicId } = succeeded(first((await this.setUp(CreateTopics, { topics })).topics));
    await this.untilServed(name, numPartitions);
    return { name, topic: name, topicId };
  }

  async untilServed(topic: string, partitionCount = 1): Promise<void> {
    const client = await this.#client();
    for (const partition of range(partitionCount)) {
      await waitFor(`${topic}/${partition} to serve`, async () => {
        return (await listOffset(client, { topic, partition }, SpecialTime.Latest)).errorCode === ErrorCode.None;
      });
    }
  }

  /** A request whose reply is not compared. */
  async setUp<Request, Response>(
    api: ClientCodec<Request, Response>,
    request: NoInfer<Request>,
    nodeId?: number,
  ): Promise<Response> {
    const version = api.versions.max;
    const reply = await (await this.#client(undefined, nodeId)).send(api, version, request);
    this.steps.push({ label: 'set-up', api, version, request, reply, isCompared: false });
    await this.#untilApplied(api);
    return reply;
  }

  /** A request whose reply is compared. A closed connection is compared too, and resolves to a reply of defaults. */
  send<Request, Response>(
    label: string,
    api: ClientCodec<Request, Response>,
    request: NoInfer<Request>,
    options?: SendOptions,
  ): Promise<Response> {
    return this.until(label, api, request, () => true, options);
  }

  /** Repeats a request until the broker has caught up with an earlier one. Only the last reply is compared. */
  async until<Request, Response>(
    label: string,
    api: ClientCodec<Request, Response>,
    request: NoInfer<Request>,
    isSettled: (reply: Response) => boolean,
    { version = this.versionOf(api), on, nodeId }: SendOptions = {},
  ): Promise<Response> {
    const step: Step = { label, api, version, request, reply: 'silence', isCompared: true };
    this.steps.push(step);
    const deadlineMs = performance.now() + PATIENCE_MS;
    let reply = defaultReply(api, version);
    for (; performance.now() < deadlineMs; await sleep(POLL_MS)) {
      const client = await this.#client(on, nodeId);
      const attempt = client.send(api, version, request);
      if (!(await settlesWithin(attempt, PATIENCE_MS))) {
        client.abandon();
        await client.closed;
        break;
      }
      try {
        step.reply = reply = await attempt;
      } catch (cause) {
        if (!(cause instanceof ConnectionClosedError)) throw new Error(`${api.name} v${version}, ${label}`, { cause });
        step.reply = 'closed';
        break;
      }
      if (isSettled(reply)) break;
    }
    await this.#untilApplied(api);
    return reply;
  }

  /** For a Produce with acks=0. What came of it shows in the next request on the connection. */
  async sendOneWay<Request>(api: ClientCodec<Request, unknown>, request: NoInfer<Request>): Promise<void> {
    (await this.#client()).sendOneWay(api, this.versionOf(api), request);
  }

  close(): void {
    for (const client of this.#clients.values()) client.abandon();
  }

  /** Quorate gets no such grace: a change must be in force when it is answered. */
  async #untilApplied(api: ApiIdentity): Promise<void> {
    if (!this.isKafka || !changesMetadata(api)) return;
    await this.#barrier.pass(await Promise.all(this.addresses.map((_, nodeId) => this.#client('marks', nodeId))));
  }

  async #client(name = 'main', nodeId = 0): Promise<WireClient> {
    const known = this.#clients.get(`${name}@${nodeId}`);
    const client = known?.isOpen ? known : await WireClient.connect(first(this.addresses.slice(nodeId)));
    this.#clients.set(`${name}@${nodeId}`, client);
    return client;
  }
}

function defaultReply<Response>(api: ClientCodec<never, Response>, version: number): Response {
  const writer = new Writer();
  api.encodeResponse(writer, {} as never, version);
  return api.decodeResponse(new Reader(writer.finish()), version);
}
