import { ACL_STORIES } from './acls.js';
import { CLUSTER_STORIES } from './cluster.js';
import { CONFIG_STORIES } from './configs.js';
import { CONSUMER_GROUP_STORIES } from './consumer-groups.js';
import { FETCH_STORIES } from './fetch.js';
import { GROUP_DELETION_STORIES } from './group-deletion.js';
import { GROUP_STORIES } from './groups.js';
import { OFFSET_STORIES } from './offsets.js';
import { PARTITION_STORIES } from './partitions.js';
import { PRODUCE_STORIES } from './produce.js';
import { QUOTA_STORIES } from './quotas.js';
import { SASL_OUT_OF_PLACE } from './sasl.js';
import { SCRAM_STORIES } from './scram.js';
import { TOPIC_STORIES } from './topics.js';
import { TRANSACTION_STORIES } from './transactions.js';

export const STORIES = [
  ...CLUSTER_STORIES,
  SASL_OUT_OF_PLACE,
  ...TOPIC_STORIES,
  ...PARTITION_STORIES,
  ...CONFIG_STORIES,
  ...SCRAM_STORIES,
  ...QUOTA_STORIES,
  ...PRODUCE_STORIES,
  ...FETCH_STORIES,
  ...GROUP_STORIES,
  ...OFFSET_STORIES,
  ...GROUP_DELETION_STORIES,
  ...CONSUMER_GROUP_STORIES,
  ...TRANSACTION_STORIES,
  ...ACL_STORIES,
];
