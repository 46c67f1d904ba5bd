import type { Disk } from '../platform/disk.js';
import { readEitherCopy, writeBothCopies } from '../storage/sealed-file.js';

const PATH = 'identity';
const FORMAT = { magic: 'QIDN', version: 1 };

/** Whom a data directory belongs to. */
export interface Identity {
  readonly clusterId: string;
  readonly nodeId: number;
  readonly store: 'embedded' | 'etcd';
  /** The newest revision of the store that the node has seen. An older store would hand out epochs again. */
  readonly storeRevision: number;
}

export async function readIdentity(disk: Disk): Promise<Identity | undefined> {
  const body = await readEitherCopy(disk, PATH, FORMAT);
  return body && (JSON.parse(body.toString()) as Identity);
}

export function writeIdentity(disk: Disk, identity: Identity): Promise<void> {
  return writeBothCopies(disk, PATH, FORMAT, [Buffer.from(JSON.stringify(identity))]);
}

/** Throws unless the directory was made by a node like this one. */
export function checkOwner(identity: Identity, nodeId: number, store: Identity['store']): void {
  if (identity.store !== store) {
    const was =
      identity.store === 'etcd'
        ? 'a cluster node, and needs --etcd'
        : 'a single node, and cannot be used with --etcd before "quorate cluster grow"';
    throw new Error(`the data directory belongs to ${was}`);
  }
  if (identity.nodeId !== nodeId) {
    throw new Error(`the data directory belongs to node ${identity.nodeId}, but node.id is ${nodeId}`);
  }
}

/** Throws unless the store is the directory's own, and no older than when it was last seen. */
export function checkStore(
  identity: Pick<Identity, 'clusterId' | 'storeRevision'>,
  clusterId: string | undefined,
  revision: number,
): void {
  if (clusterId !== identity.clusterId) {
    const found =
      clusterId === undefined ? 'is empty; "quorate cluster restore" fills it' : `holds cluster ${clusterId}`;
    throw new Error(`the data directory belongs to cluster ${identity.clusterId}, but the metadata store ${found}`);
  }
  if (revision < identity.storeRevision) {
    throw new Error(
      `the metadata store is at revision ${revision}, but this node has seen ${identity.storeRevision}; ` +
        'it has lost data or was restored from a backup, and needs "quorate cluster restore"',
    );
  }
}
