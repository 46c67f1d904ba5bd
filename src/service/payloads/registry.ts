import type { PartitionInfo } from '../../control/view.js';
import * as rules from '../../coordinator/objects/payloads.js';
import type { Owner } from '../../coordinator/objects/records.js';
import type { ObjectCatalog } from '../object-catalog.js';

/** The catalog's rules for payloads, as calls from any node. */
export type Registry = ReturnType<typeof defineRegistry>;

export function defineRegistry(catalog: ObjectCatalog) {
  return {
    claim: catalog.define('payload.claim', rules.claim),
    settle: catalog.define('payload.settle', rules.settle),
    abandon: catalog.define('payload.abandon', rules.abandon),
    retire: catalog.define('payload.retire', rules.retire),
    release: catalog.define('payload.release', rules.release),
    openUpload: catalog.define('payload.openUpload', rules.openUpload),
    findUpload: catalog.define('payload.findUpload', rules.findUpload),
  };
}

export function ownerOf({ topic, index }: PartitionInfo): Owner {
  return { tenant: topic.tenant, topicId: topic.topicId, partition: index };
}
