import { WriteTxnMarkers } from '../../../wire/generated/write-txn-markers.js';
import { defineApi } from '../api.js';

// Only `kafka-transactions abort` sends this, for one partition, so each is done in turn.
export const writeTxnMarkers = defineApi(WriteTxnMarkers, async (request, { principal, services }) => {
  const markers = [];
  for (const marker of request.markers) {
    const ending = { ...marker, isCommit: marker.transactionResult };
    const topics = [];
    for (const { name, partitionIndexes } of marker.topics) {
      const partitions = [];
      for (const partitionIndex of partitionIndexes) {
        const errorCode = await services.transactionAdmin.forceEnd(principal, name, partitionIndex, ending);
        partitions.push({ partitionIndex, errorCode });
      }
      topics.push({ name, partitions });
    }
    markers.push({ producerId: marker.producerId, topics });
  }
  return { markers };
});
