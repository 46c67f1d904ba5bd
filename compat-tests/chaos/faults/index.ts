import type { Fault } from '../stage.js';
import { CONSUMER_FAULTS } from './consumers.js';
import { DAMAGE_FAULTS } from './damage.js';
import { DISK_FAULTS } from './disks.js';
import { ETCD_FAULTS } from './etcd.js';
import { LEADER_FAULTS } from './leaders.js';
import { NODE_FAULTS } from './nodes.js';
import { OBJECT_FAULTS } from './objects.js';
import { PARTITION_FAULTS } from './partitions.js';
import { PAYLOAD_FAULTS } from './payloads.js';

export const FAULTS: readonly Fault[] = [
  ...LEADER_FAULTS,
  ...NODE_FAULTS,
  ...PARTITION_FAULTS,
  ...ETCD_FAULTS,
  ...CONSUMER_FAULTS,
  ...DISK_FAULTS,
  ...DAMAGE_FAULTS,
  ...OBJECT_FAULTS,
  ...PAYLOAD_FAULTS,
];
