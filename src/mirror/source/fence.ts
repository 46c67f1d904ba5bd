// What only a source that is another Quorate understands.
import { ErrorCode } from '../../../wire/errors.js';
import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import { IncrementalAlterConfigs } from '../../../wire/generated/incremental-alter-configs.js';
import { ConfigResourceType } from '../../service/config-requests.js';
import {
  type Entry,
  FENCED,
  fenceEdit,
  type FenceOrder,
  parseLinkage,
  parseWaiting,
  type RemoteLinkage,
  WAITING,
} from '../../service/mirror-terms.js';
import type { SourceClient } from './client.js';
import { checked } from './connection.js';
import { TOPICS_PER_REQUEST } from './topics.js';

/** Records that the source has set aside for a group. Its position may have passed them. */
export interface WaitingRecords {
  readonly groupId: string;
  readonly topic: string;
  readonly count: number;
}

function* resourcesOf(names: readonly string[]) {
  for (let at = 0; at < names.length; at += TOPICS_PER_REQUEST)
    yield names
      .slice(at, at + TOPICS_PER_REQUEST)
      .map((resourceName) => ({ resourceType: ConfigResourceType.Topic, resourceName }));
}

/** Without the topics that the source lacks. */
async function askFor(client: SourceClient, names: readonly string[], key: string): Promise<[string, Entry[]][]> {
  const found: [string, Entry[]][] = [];
  for (const some of resourcesOf(names)) {
    const resources = some.map((each) => ({ ...each, configurationKeys: [key] }));
    for (const result of (await client.sendToAny(DescribeConfigs, { resources })).results) {
      if (result.errorCode === ErrorCode.UnknownTopicOrPartition) continue;
      found.push([result.resourceName, checked(`Describing topic ${result.resourceName}`, result).configs]);
    }
  }
  return found;
}

/** By topic. Empty for any other kind of source. */
export async function readLinkages(
  client: SourceClient,
  names: readonly string[],
): Promise<Map<string, RemoteLinkage>> {
  const found = new Map<string, RemoteLinkage>();
  for (const [topic, entries] of await askFor(client, names, FENCED)) {
    const linkage = parseLinkage(entries);
    if (linkage !== undefined) found.set(topic, linkage);
  }
  return found;
}

/** The most come first. Empty for any other kind of source. */
export async function readWaiting(client: SourceClient, names: readonly string[]): Promise<WaitingRecords[]> {
  return (await askFor(client, names, WAITING))
    .flatMap(([topic, entries]) => parseWaiting(entries).map((each) => ({ ...each, topic })))
    .sort((a, b) => b.count - a.count);
}

/** For topics that `readLinkages` has found. */
export async function setFences(
  client: SourceClient,
  names: readonly string[],
  order: FenceOrder,
  validateOnly = false,
): Promise<void> {
  for (const some of resourcesOf(names)) {
    const resources = some.map((each) => ({ ...each, configs: [fenceEdit(order)] }));
    for (const result of (await client.sendToAny(IncrementalAlterConfigs, { resources, validateOnly })).responses) {
      const advice = result.errorCode === ErrorCode.TopicAuthorizationFailed ? ' takes the right AlterConfigs' : '';
      checked(`Fencing topic ${result.resourceName}${advice} at the source`, result);
    }
  }
}
