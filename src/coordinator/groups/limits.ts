import { RECORD_OVERHEAD_BYTES } from '../state-machine.js';

/** Group ids, group instance ids, protocol types and protocol names. */
export const ID_BYTES_MAX = 1024;
/** A longer client id is cut short, since it is only a label. */
const CLIENT_ID_BYTES_MAX = 255;
export const MEMBER_PROTOCOLS_MAX = 32;
/** One member's metadata, over all its protocols. */
export const MEMBER_METADATA_BYTES_MAX = 1024 * 1024;
/**
 * Each of these, as records: a group's members, its assignments, one offset commit. It leaves room in a batch for
 * the one member and the one header that an operation may write beside them.
 */
export const GROUP_RECORDS_BYTES_MAX = 6 * 1024 * 1024;
/** The subscriptions of all a consumer group's members, in characters. */
export const GROUP_SUBSCRIPTIONS_LENGTH_MAX = 64 * 1024 * 1024;
/** Partitions that the coordinator assigns in one group. One member's record can hold them all. */
export const GROUP_PARTITIONS_MAX = 200_000;
/** Member ids that have been handed out and not yet used to join. */
export const PENDING_MEMBERS_MAX = 10_000;
/** For each partition of the offsets topic. */
export const TENANT_GROUPS_MAX = 20_000;
/** Groups named by one request. */
export const REQUEST_GROUPS_MAX = 10_000;

/** Covers a record's versions, lengths and numbers. */
const FIXED_FIELDS_BYTES = 56;

export function fitsIdLimit(id: string): boolean {
  return Buffer.byteLength(id) <= ID_BYTES_MAX;
}

export function fitsSubscriptionLimit(topicNames: readonly string[]): boolean {
  return topicNames.reduce((sum, name) => sum + 1 + Buffer.byteLength(name), 0) <= MEMBER_METADATA_BYTES_MAX;
}

export function clientLabel(clientId: string): string {
  return Buffer.from(clientId).toString('utf8', 0, CLIENT_ID_BYTES_MAX);
}

/** An upper bound on the size of a record that holds these strings and no bytes. */
export function recordBytes(...strings: string[]): number {
  return strings.reduce((sum, text) => sum + Buffer.byteLength(text), RECORD_OVERHEAD_BYTES + FIXED_FIELDS_BYTES);
}
