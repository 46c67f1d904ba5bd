import type { PartitionInfo, TopicInfo } from '../../src/control/view.js';
import { ANONYMOUS } from '../../src/tenancy/principal.js';
import { ErrorCode } from '../../wire/errors.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { PATIENCE_MS } from '../checks/convergence.js';
import type { Cluster } from '../cluster.js';
import { type ClientCodec, Connection } from './connection.js';

const TIMEOUT_MS = 1000;
const BACKOFF_MS = 100;

/** Asks one node after another until `conclude` has a result. */
export async function insist<Request, Response, Result>(
  cluster: Cluster,
  codec: ClientCodec<Request, Response>,
  request: Request,
  conclude: (response: Response | undefined) => Result | undefined,
): Promise<Result> {
  const { world, machines } = cluster;
  const deadlineMs = world.nowMs + PATIENCE_MS;
  for (;;) {
    const connection = new Connection(cluster, world.dice.pick(machines));
    const reply = await connection.call(codec, codec.versions.max, request, TIMEOUT_MS);
    connection.link.close('done');
    const result = conclude(reply?.body);
    if (result !== undefined) return result;
    if (world.nowMs > deadlineMs) world.violate('progress', `${codec.name} still answers ${JSON.stringify(reply)}`);
    await world.sleep(BACKOFF_MS);
  }
}

export function createTopic(
  cluster: Cluster,
  name: string,
  numPartitions: number,
  config: Readonly<Record<string, string>> = {},
): Promise<TopicInfo> {
  const configs = Object.entries(config).map(([key, value]) => ({ name: key, value }));
  const request = { topics: [{ name, numPartitions, replicationFactor: -1, configs }], timeoutMs: TIMEOUT_MS / 2 };
  return insist(cluster, CreateTopics, request, () => cluster.view?.topic(ANONYMOUS.tenant, name));
}

/** Asks once. `offset` must be committed. */
export async function deleteRecords(cluster: Cluster, info: PartitionInfo, offset: number): Promise<void> {
  const history = cluster.historyOf(info);
  history.deletableOffset = Math.max(history.deletableOffset, offset);
  const topics = [{ name: info.topic.name, partitions: [{ partitionIndex: info.index, offset }] }];
  const connection = new Connection(cluster, cluster.rumouredLeader(info));
  const reply = await connection.call(DeleteRecords, 2, { topics, timeoutMs: TIMEOUT_MS / 2 }, TIMEOUT_MS);
  connection.link.close('done');
  const answer = reply?.body.topics[0]!.partitions[0];
  if (answer?.errorCode === ErrorCode.OffsetOutOfRange)
    history.violate('offsets only grow', `offset ${offset} is out of range for a deletion`);
  if (answer?.errorCode !== ErrorCode.None) return;
  cluster.world.reach('a client deleted records');
  history.deletedOffset = Math.max(history.deletedOffset, offset, answer.lowWatermark);
}

export async function deleteTopic(cluster: Cluster, { tenant, topicId }: TopicInfo): Promise<void> {
  const request = { topics: [{ topicId }], timeoutMs: TIMEOUT_MS / 2 };
  await insist(
    cluster,
    DeleteTopics,
    request,
    () => cluster.view?.topicById(tenant, topicId) === undefined || undefined,
  );
}
