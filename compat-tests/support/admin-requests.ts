// Administrative requests about one resource, on a connection of the caller's choosing. Nothing is retried.
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { DescribeConfigs } from '../../wire/generated/describe-configs.js';
import { IncrementalAlterConfigs } from '../../wire/generated/incremental-alter-configs.js';
import type { TopicPartition } from './requests.js';
import { first } from './values.js';

interface Resource {
  resourceType: number;
  resourceName: string;
}

export const topicResource = (resourceName: string): Resource => ({ resourceType: 2, resourceName });
/** The empty name stands for the defaults of all nodes. */
export const brokerResource = (nodeId: number | ''): Resource => ({ resourceType: 4, resourceName: String(nodeId) });

/** Null deletes a config. */
export async function setConfigs(client: WireClient, of: Resource, values: Record<string, string | null>, version = 1) {
  const configs = Object.entries(values).map(([name, value]) => ({
    name,
    value,
    configOperation: value === null ? 1 : 0,
  }));
  return first((await client.send(IncrementalAlterConfigs, version, { resources: [{ ...of, configs }] })).responses);
}

export async function describeConfig(client: WireClient, of: Resource, name: string) {
  const resources = [{ ...of, configurationKeys: [name] }];
  return first(first((await client.send(DescribeConfigs, 4, { resources, includeSynonyms: true })).results).configs);
}

export async function deleteRecords(
  client: WireClient,
  of: TopicPartition,
  offset: number,
  { version = 2, timeoutMs = 30_000 } = {},
) {
  const topics = [{ name: of.topic, partitions: [{ partitionIndex: of.partition, offset }] }];
  return first(first((await client.send(DeleteRecords, version, { topics, timeoutMs })).topics).partitions);
}
