// Writes to a topic that is, or was, tied to another cluster.
import { BATCH_HEADER_BYTES, batchProducerId } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { checkWritable, firstOwnEpochOf } from '../control/mirror-records.js';
import { type IssuerView, wasIssuedHere } from '../control/producer-ids.js';
import { Refusal } from '../control/refusal.js';
import type { Partition } from '../partition/partition.js';
import { markerAfter } from '../storage/epochs.js';

const PROMOTING = new Refusal(ErrorCode.NotLeaderOrFollower, 'The partition is being promoted');

/** Readies the partition for the batch, or refuses it. Only `NotLeaderOrFollower` will pass. */
export function admitToMirrored(view: IssuerView, partition: Partition, batch: Buffer): Refusal | undefined {
  const { record } = partition.info.topic;
  const refusal = checkWritable(record);
  if (refusal !== undefined || record.mirror === undefined) return refusal;
  const ownStart = markerAfter(partition.log.state.markers, firstOwnEpochOf(record.mirror) - 1);
  if (ownStart === undefined) return PROMOTING;
  // What was copied under an id of this cluster's was written by somebody else, and must not make a batch look repeated.
  const producerId = batch.length >= BATCH_HEADER_BYTES ? batchProducerId(batch, 0) : -1;
  if (wasIssuedHere(view, producerId)) partition.producers.forgetIfQuietSince(producerId, ownStart.offset);
  return undefined;
}
