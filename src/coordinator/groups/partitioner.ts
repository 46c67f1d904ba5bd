import type { GroupKey } from './records.js';

const FNV_OFFSET_BASIS = 0x811c9dc5;
const FNV_PRIME = 0x01000193;

/** FNV-1a over the UTF-16 units of `tenant/groupId`. Changing it would part every group from its stored offsets. */
export function partitionOfGroup({ tenant, groupId }: GroupKey, partitionCount: number): number {
  const text = `${tenant}/${groupId}`;
  let hash = FNV_OFFSET_BASIS;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), FNV_PRIME);
  return (hash >>> 0) % partitionCount;
}
