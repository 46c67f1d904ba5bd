// What only a source that is another Quorate understands.
import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import { IncrementalAlterConfigs } from '../../../wire/generated/incremental-alter-configs.js';
import { ConfigResourceType } from '../../service/config-requests.js';
import { FENCED, parseLinkage, type RemoteLinkage } from '../../service/mirror-terms.js';
import type { SourceClient } from './client.js';
import { checked } from './connection.js';
import { TOPICS_PER_REQUEST } from './topics.js';

function* resourcesOf(names: readonly string[]) {
  for (let at = 0; at < names.length; at += TOPICS_PER_REQUEST)
    yield names
      .slice(at, at + TOPICS_PER_REQUEST)
      .map((resourceName) => ({ resourceType: ConfigResourceType.Topic, resourceName }));
}

/** By topic, of topics that exist. Empty for any other kind of source. */
export async function readLinkages(
  client: SourceClient,
  names: readonly string[],
): Promise<Map<string, RemoteLinkage>> {
  const found = new Map<string, RemoteLinkage>();
  for (const some of resourcesOf(names)) {
    const resources = some.map((each) => ({ ...each, configurationKeys: [FENCED] }));
    for (const result of (await client.sendToAny(DescribeConfigs, { resources })).results) {
      const linkage = parseLinkage(checked(`Describing topic ${result.resourceName}`, result).configs);
      if (linkage !== undefined) found.set(result.resourceName, linkage);
    }
  }
  return found;
}

/** For topics that `readLinkages` has found. */
export async function setFences(
  client: SourceClient,
  names: readonly string[],
  isFenced: boolean,
  validateOnly = false,
): Promise<void> {
  for (const some of resourcesOf(names)) {
    const resources = some.map((each) => ({ ...each, configs: [{ name: FENCED, value: String(isFenced) }] }));
    for (const result of (await client.sendToAny(IncrementalAlterConfigs, { resources, validateOnly })).responses)
      checked(`Fencing topic ${result.resourceName} takes the right AlterConfigs at the source`, result);
  }
}
