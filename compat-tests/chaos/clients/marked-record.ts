import { type BrokerNode, waitFor } from '../../../scripts/cluster/index.js';
import type { WireClient } from '../../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../../wire/errors.js';
import { InitProducerId } from '../../../wire/generated/init-producer-id.js';
import { succeeded } from '../../support/probe.js';
import { batchesIn, fetchFrom, listOffset, produce, SpecialTime } from '../../support/requests.js';
import { batchOf, range } from '../../support/values.js';
import { call } from '../rig/call.js';
import type { Stage } from '../stage.js';
import { PARTITION_COUNT, TOPIC } from './history.js';

const TIMEOUT_MS = 3000;
let markedCount = 0;

/** One record of a new idempotent producer, which a fault can follow step by step amid the real clients' traffic. */
export class MarkedRecord {
  static async prepare(stage: Stage, partition: number, witness: BrokerNode): Promise<MarkedRecord> {
    const request = { transactionalId: null, transactionTimeoutMs: 60_000 };
    const { producerId, producerEpoch } = await waitFor('a producer id', async () =>
      succeeded(await call(witness.address, (client) => client.send(InitProducerId, 4, request))),
    );
    const value = stage.history.nextValue(`marked-${markedCount++}`);
    return new MarkedRecord(stage, partition, value, batchOf([value], { producerId, producerEpoch, baseSequence: 0 }));
  }

  private constructor(
    private readonly stage: Stage,
    private readonly partition: number,
    readonly value: Buffer,
    private readonly batch: Buffer,
  ) {}

  /** One attempt. Resolves to the offset if it is acknowledged. */
  async sendOn(client: WireClient): Promise<number | undefined> {
    const { partition } = this;
    const reply = await produce(client, { topic: TOPIC, partition }, this.batch, { timeoutMs: TIMEOUT_MS });
    if (reply.errorCode !== ErrorCode.None) return undefined;
    this.stage.history.acknowledge(this.value, partition, reply.baseOffset);
    return reply.baseOffset;
  }

  /** One attempt, to which a lost connection is an answer like any error. */
  sendTo(node: BrokerNode): Promise<number | undefined> {
    return call(this.stage.frontOf(node), (client) => this.sendOn(client)).catch(() => undefined);
  }

  /** Retries with whichever of these nodes leads, as the first of them sees it. Resolves to the offset. */
  async deliver(nodes: readonly BrokerNode[]): Promise<number> {
    const { offset } = await waitFor(`a write to partition ${this.partition}`, async () => {
      const leader = await this.stage.leaderOf(this.partition, nodes[0]);
      const offset = nodes.includes(leader) ? await this.sendTo(leader) : undefined;
      return offset !== undefined && { offset };
    });
    return offset;
  }

  /** Waits for one of these nodes to lead, and says whether it serves the record, at `fromOffset` or later. */
  async isServedBy(nodes: readonly BrokerNode[], fromOffset: number): Promise<boolean> {
    const from = { topic: TOPIC, partition: this.partition };
    const read = async (client: WireClient) => {
      succeeded(await listOffset(client, from, SpecialTime.Latest));
      return batchesIn(succeeded(await fetchFrom(client, from, fromOffset)));
    };
    const batches = await waitFor(`a new leader of partition ${this.partition}`, async () => {
      const leader = await this.stage.leaderOf(this.partition, nodes[0]);
      return nodes.includes(leader) && call(leader.address, read);
    });
    return batches.some((batch) => batch.includes(this.value));
  }
}

/** Waits until these nodes, without any other, have taken a write for every partition. */
export async function expectWritable(stage: Stage, nodes: readonly BrokerNode[]): Promise<void> {
  const write = async (partition: number) => (await MarkedRecord.prepare(stage, partition, nodes[0]!)).deliver(nodes);
  await Promise.all(range(PARTITION_COUNT).map(write));
}
