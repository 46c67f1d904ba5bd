// What a client may do, as bit sets of Kafka's ACL operation codes. Within its tenant it may do everything.
const Operation = {
  Read: 3,
  Write: 4,
  Create: 5,
  Delete: 6,
  Alter: 7,
  Describe: 8,
  ClusterAction: 9,
  DescribeConfigs: 10,
  AlterConfigs: 11,
  IdempotentWrite: 12,
} as const;

function bitsOf(...names: (keyof typeof Operation)[]): number {
  return names.reduce((bits, name) => bits | (1 << Operation[name]), 0);
}

const COMMON_OPERATIONS = bitsOf('Create', 'Alter', 'Describe', 'DescribeConfigs', 'AlterConfigs');

export const TOPIC_OPERATIONS = COMMON_OPERATIONS | bitsOf('Read', 'Write', 'Delete');
export const CLUSTER_OPERATIONS = COMMON_OPERATIONS | bitsOf('ClusterAction', 'IdempotentWrite');
export const GROUP_OPERATIONS = bitsOf('Read', 'Delete', 'Describe', 'DescribeConfigs', 'AlterConfigs');
