import type { Api, DataApi } from './api.js';
import { addOffsetsToTxn } from './apis/add-offsets-to-txn.js';
import { addPartitionsToTxn } from './apis/add-partitions-to-txn.js';
import { alterConfigs, incrementalAlterConfigs } from './apis/alter-configs.js';
import { alterPartitionReassignments } from './apis/alter-partition-reassignments.js';
import { alterReplicaLogDirs } from './apis/alter-replica-log-dirs.js';
import { alterUserScramCredentials } from './apis/alter-user-scram-credentials.js';
import { apiVersions } from './apis/api-versions.js';
import { alterClientQuotas, describeClientQuotas } from './apis/client-quotas.js';
import { consumerGroupDescribe } from './apis/consumer-group-describe.js';
import { consumerGroupHeartbeat } from './apis/consumer-group-heartbeat.js';
import { createAcls } from './apis/create-acls.js';
import { createPartitions } from './apis/create-partitions.js';
import { createTopics } from './apis/create-topics.js';
import { deleteAcls } from './apis/delete-acls.js';
import { deleteGroups } from './apis/delete-groups.js';
import { deleteRecords } from './apis/delete-records.js';
import { deleteTopics } from './apis/delete-topics.js';
import { describeAcls } from './apis/describe-acls.js';
import { describeCluster } from './apis/describe-cluster.js';
import { describeConfigs } from './apis/describe-configs.js';
import { describeGroups } from './apis/describe-groups.js';
import { describeLogDirs } from './apis/describe-log-dirs.js';
import { describeProducers } from './apis/describe-producers.js';
import { describeTopicPartitions } from './apis/describe-topic-partitions.js';
import { describeTransactions } from './apis/describe-transactions.js';
import { describeUserScramCredentials } from './apis/describe-user-scram-credentials.js';
import { electLeaders } from './apis/elect-leaders.js';
import { endTxn } from './apis/end-txn.js';
import { fetch } from './apis/fetch.js';
import { findCoordinator } from './apis/find-coordinator.js';
import { heartbeat } from './apis/heartbeat.js';
import { initProducerId } from './apis/init-producer-id.js';
import { joinGroup } from './apis/join-group.js';
import { leaveGroup } from './apis/leave-group.js';
import { listConfigResources } from './apis/list-config-resources.js';
import { listGroups } from './apis/list-groups.js';
import { listOffsets } from './apis/list-offsets.js';
import { listPartitionReassignments } from './apis/list-partition-reassignments.js';
import { listTransactions } from './apis/list-transactions.js';
import { metadata } from './apis/metadata.js';
import { offsetCommit } from './apis/offset-commit.js';
import { offsetDelete } from './apis/offset-delete.js';
import { offsetFetch } from './apis/offset-fetch.js';
import { offsetForLeaderEpoch } from './apis/offset-for-leader-epoch.js';
import { produce } from './apis/produce.js';
import { saslAuthenticate, saslHandshake } from './apis/sasl.js';
import { syncGroup } from './apis/sync-group.js';
import { txnOffsetCommit } from './apis/txn-offset-commit.js';
import { writeTxnMarkers } from './apis/write-txn-markers.js';

const APIS: (Api | DataApi)[] = [
  produce,
  fetch,
  listOffsets,
  metadata,
  offsetCommit,
  offsetFetch,
  findCoordinator,
  joinGroup,
  heartbeat,
  leaveGroup,
  syncGroup,
  saslHandshake,
  saslAuthenticate,
  describeGroups,
  listGroups,
  deleteGroups,
  offsetDelete,
  consumerGroupHeartbeat,
  consumerGroupDescribe,
  createTopics,
  deleteTopics,
  initProducerId,
  offsetForLeaderEpoch,
  addOffsetsToTxn,
  addPartitionsToTxn,
  describeProducers,
  describeTransactions,
  endTxn,
  listTransactions,
  txnOffsetCommit,
  writeTxnMarkers,
  describeAcls,
  createAcls,
  deleteAcls,
  describeConfigs,
  alterConfigs,
  incrementalAlterConfigs,
  listConfigResources,
  describeUserScramCredentials,
  alterUserScramCredentials,
  createPartitions,
  deleteRecords,
  describeClientQuotas,
  alterClientQuotas,
  describeLogDirs,
  alterReplicaLogDirs,
  describeTopicPartitions,
  electLeaders,
  alterPartitionReassignments,
  listPartitionReassignments,
  describeCluster,
];

/** By API key. Dispatch and ApiVersions both come from this, so they cannot disagree. */
export const SERVED_APIS: ReadonlyMap<number, Api | DataApi> = new Map(
  [...APIS, apiVersions(APIS.map(({ codec }) => codec))].map((api) => [api.codec.key, api]),
);

/** The APIs from which clients learn which node to talk to. */
export const ROUTING_API_KEYS: readonly number[] = [metadata, findCoordinator, describeCluster].map(
  ({ codec }) => codec.key,
);
