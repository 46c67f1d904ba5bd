import { ErrorCode } from '../../../wire/errors.js';
import type { Reference } from '../../../wire/references.js';
import type { TopicInfo } from '../../control/view.js';
import { ObjectStoreError } from '../../objects/store.js';
import { TransferError } from './patience.js';
import type { PayloadTools } from './tools.js';

/** Sessions are catalogued under this partition of their topic, as a record's own is chosen only when it is published. */
export const UPLOADS_PARTITION = 0;
export const UPLOAD_ID = /^[\w-]{22}$/;

/** A client names an upload. Only the broker itself passes on a reference, which it has read from a log. */
export type Origin = { readonly uploadId: string } | { readonly reference: Reference };

/** An object to copy, and what the copy must turn out to be. */
export interface Original {
  readonly key: string;
  readonly sizeBytes: number;
  readonly sha256: string;
}

/** An upload is looked for only under the topic that is written to, so no id reaches another topic's or tenant's. */
export async function resolveOriginal(
  { vault, registry }: Pick<PayloadTools, 'vault' | 'registry'>,
  { tenant, topicId }: TopicInfo,
  origin: Origin,
): Promise<Original> {
  if ('reference' in origin) {
    const original = { ...origin.reference, key: vault.keyOf(origin.reference) };
    if ((await vault.store.stat(original.key)) !== undefined) return original;
    throw new TransferError(ErrorCode.InvalidRecord, 'The payload is missing from the store');
  }
  const key = vault.keyOf({ topicId, partitionIndex: UPLOADS_PARTITION, objectId: origin.uploadId }, 'upload');
  const owner = { tenant, topicId, partition: UPLOADS_PARTITION };
  const session = UPLOAD_ID.test(origin.uploadId) ? await registry.findUpload(owner, key) : null;
  if (session === undefined) throw new ObjectStoreError('unavailable', 'the catalog of objects does not answer');
  if (session === null)
    throw new TransferError(ErrorCode.InvalidRecord, 'The topic has no such upload, or it has expired');
  const sizeBytes = (await vault.store.stat(key))?.sizeBytes;
  if (sizeBytes === session.sizeBytes) return session;
  const found = sizeBytes === undefined ? 'Nothing has been uploaded' : `The upload has ${sizeBytes} bytes`;
  throw new TransferError(ErrorCode.InvalidRecord, `${found}, and its session is for ${session.sizeBytes} bytes`);
}
