// Kafka's controller answers a change before any broker has heard of it. A broker then puts it in its metadata cache,
// and only afterwards hands it to its logs, coordinators, configs, quotas and authorizer. So no reply about the change
// itself shows that all of them have it.
import { waitFor } from '../../../scripts/cluster/index.js';
import type { WireClient } from '../../../scripts/cluster/wire-client.js';
import type { ApiIdentity } from '../../../wire/codec.js';
import { describeConfig, setConfigs } from '../../support/admin-requests.js';
import { succeeded } from '../../support/probe.js';
import { first } from '../../support/values.js';

const CHANGERS = new Set([
  'AlterClientQuotas',
  'AlterConfigs',
  'AlterPartitionReassignments',
  'AlterUserScramCredentials',
  'CreateAcls',
  'CreatePartitions',
  'CreateTopics',
  'DeleteAcls',
  'DeleteTopics',
  'ElectLeaders',
  'IncrementalAlterConfigs',
]);
const GROUP_RESOURCE = 32;
const MARKED_CONFIG = 'consumer.session.timeout.ms';
/** The least that Kafka allows, which is also its default. */
const UNMARKED_MS = 45_000;
const POLL_MS = 2;

export function changesMetadata({ name }: ApiIdentity): boolean {
  return CHANGERS.has(name);
}

export class MetadataBarrier {
  #markCount = 0;

  /** The marks are changes to a config of this group, which nothing else may use. */
  constructor(private readonly groupId: string) {}

  /**
   * Resolves once every part of every broker has applied the changes that have been answered. A broker finishes one
   * delta before it caches the next. The first mark may share a delta with those changes, but the second cannot.
   */
  async pass(brokers: readonly WireClient[]): Promise<void> {
    await this.#mark(brokers);
    await this.#mark(brokers);
  }

  async #mark(brokers: readonly WireClient[]): Promise<void> {
    const group = { resourceType: GROUP_RESOURCE, resourceName: this.groupId };
    const value = String(UNMARKED_MS + ++this.#markCount);
    // Half way through a change of ACLs, the controller may refuse what its own broker forwards.
    await waitFor('Kafka to take a mark', async () =>
      succeeded(await setConfigs(first(brokers), group, { [MARKED_CONFIG]: value })),
    );
    for (const broker of brokers) {
      const isCached = async () => (await describeConfig(broker, group, MARKED_CONFIG)).value === value;
      await waitFor('Kafka to hear of a mark', isCached, undefined, POLL_MS);
    }
  }
}
