import { AlterReplicaLogDirs } from '../../../wire/generated/alter-replica-log-dirs.js';
import { defineApi } from '../api.js';
import { byTopic } from '../partition-answers.js';

/** The rollback plan that `kafka-reassign-partitions` prints names each replica's directory, and so needs this. */
export const alterReplicaLogDirs = defineApi(AlterReplicaLogDirs, async (request, { principal, services }) => {
  const wishes = request.dirs.flatMap(({ path, topics }) =>
    topics.flatMap(({ name, partitions }) => partitions.map((index) => ({ path, topic: name, index }))),
  );
  const answers = await services.logDirs.confirm(principal, wishes);
  return {
    results: byTopic(answers).map(([topicName, partitions]) => ({
      topicName,
      partitions: partitions.map(({ index, errorCode }) => ({ partitionIndex: index, errorCode })),
    })),
  };
});
