import { AlterClientQuotas } from '../../wire/generated/alter-client-quotas.js';
import { ConsumerGroupHeartbeat } from '../../wire/generated/consumer-group-heartbeat.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { JoinGroup } from '../../wire/generated/join-group.js';
import { LeaveGroup } from '../../wire/generated/leave-group.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { Produce } from '../../wire/generated/produce.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import { FRAME_PREFIX_BYTES } from '../platform/network.js';
import type { Lane } from '../tenancy/scheduling/lanes.js';

/** What keeps a group's members in it, and the request that lifts a quota. */
const URGENT_KEYS = new Set(
  [Heartbeat, ConsumerGroupHeartbeat, JoinGroup, SyncGroup, LeaveGroup, OffsetCommit, AlterClientQuotas].map(
    ({ key }) => key,
  ),
);
/** A request this large, such as a commit of thousands of offsets, can fill a queue as produces do. */
export const BULK_REQUEST_BYTES = 16 * 1024;

export function kindOf(apiKey: number): 'produce' | 'urgent' | 'other' {
  if (apiKey === Produce.key) return 'produce';
  return URGENT_KEYS.has(apiKey) ? 'urgent' : 'other';
}

export function laneOf(apiKey: number, sizeBytes: number): Lane {
  if (apiKey === Produce.key || (sizeBytes >= BULK_REQUEST_BYTES && apiKey !== Fetch.key)) return 'bulk';
  return URGENT_KEYS.has(apiKey) ? 'urgent' : 'plain';
}

/** Where the first urgent request starts among unchecked frames, the last of which may be incomplete. Or else -1. */
export function findUrgent(frames: Buffer): number {
  for (let at = 0; at + FRAME_PREFIX_BYTES + 2 <= frames.length; at += FRAME_PREFIX_BYTES + frames.readUInt32BE(at)) {
    if (URGENT_KEYS.has(frames.readInt16BE(at + FRAME_PREFIX_BYTES))) return at;
  }
  return -1;
}
