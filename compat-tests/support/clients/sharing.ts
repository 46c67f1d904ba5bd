import { waitFor } from '../../../scripts/cluster/index.js';
import { type Deployment, uniqueName } from '../deployment.js';
import { batchOf, range } from '../values.js';
import type { GroupConsumer, Subscription } from './client.js';

export const PARTITION_COUNT = 4;

export const textsOf = (...members: GroupConsumer[]) =>
  members.flatMap(({ messages }) => messages.map(({ value }) => String(value)));

export function evenlyShared(...members: GroupConsumer[]) {
  return waitFor(`${members.length} members to share the partitions`, () => {
    const owned = new Set(members.flatMap(({ assignment }) => assignment));
    return (
      owned.size === PARTITION_COUNT &&
      members.every(({ assignment }) => assignment.length === PARTITION_COUNT / members.length)
    );
  });
}

/** Steps for tests in which real clients share a topic. */
export function sharingSteps(deployment: Deployment) {
  return {
    async subscribe(this: void, partitionCount = PARTITION_COUNT): Promise<Subscription> {
      const { topic } = await deployment.probe.createTopic(uniqueName('topic'), partitionCount);
      return { addresses: deployment.addresses, topic, groupId: uniqueName('group') };
    },

    async committedAll(this: void, { topic, groupId }: Subscription, offset: number): Promise<void> {
      const { probe } = deployment;
      for (const of of await probe.partitionsOf(topic)) {
        await waitFor('a commit', async () => (await probe.committedOffset(groupId, of)) === offset);
      }
    },

    /** Writes a record to each partition, and waits until the members have read them all between them. */
    async deliver(this: void, { topic }: Subscription, label: string, ...members: GroupConsumer[]): Promise<string[]> {
      const texts = range(PARTITION_COUNT).map((partition) => `${label} ${partition}`);
      for (const [partition, text] of texts.entries())
        await deployment.probe.append({ topic, partition }, batchOf([text]));
      await waitFor(`the records "${label}"`, () => texts.every((text) => textsOf(...members).includes(text)));
      return texts;
    },
  };
}
