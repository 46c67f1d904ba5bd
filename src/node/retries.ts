import { ErrorCode } from '../../wire/errors.js';
import type { LogReader, Want } from '../service/deliveries/log-reader.js';
import type { Place } from '../coordinator/retries/records.js';
import { PUBLISH_TIMEOUT_MS, UPLOADS_TIMEOUT_MS } from '../service/publish.js';
import { appendAll, type Consignment, type LeaderSideParts } from '../service/publish/leader-side.js';
import { RetryService } from '../service/retries.js';
import type { DeskParts } from '../service/retries/desk.js';
import { FailureService, type FailureServiceParts } from '../service/retries/failure-service.js';
import { operatorIn } from '../tenancy/principal.js';

export type RetryWiring = Omit<DeskParts, 'readSource' | 'readEnd' | 'isOverStorageQuota'> &
  Omit<FailureServiceParts, 'retries' | 'append' | 'meterOf'> &
  LeaderSideParts & { readonly reader: LogReader };

/** Gives retries their way to the partitions. They act as the operator, once they have checked their caller. */
export function wireRetries(parts: RetryWiring): { retries: RetryService; failures: FailureService } {
  const { reader, quotas, bulk, membership } = parts;
  const meterOf = (tenant: string) => quotas.meterOf(operatorIn(tenant));
  const find = async (
    tenant: string,
    { topicId, partitionIndex: index }: Place,
    offset: Want['offset'],
    maxBytes: number,
  ) => (await reader.read(operatorIn(tenant), [{ topicId, index, offset }], { maxBytes, waitMs: 0 }))[0]!;
  const retries = new RetryService({
    ...parts,
    async readSource(tenant, place, offset, maxBytes) {
      const supply = await find(tenant, place, offset, maxBytes);
      return typeof supply === 'number'
        ? supply
        : supply.take(maxBytes, 0, true).catch(() => ErrorCode.KafkaStorageError);
    },
    readEnd: (tenant, place) => find(tenant, place, 'latest', 1),
    isOverStorageQuota(tenant) {
      const meter = meterOf(tenant);
      return meter.usage('storage.bytes') >= (meter.limits['storage.bytes'] ?? Infinity);
    },
  });
  const appendThere = bulk.define<Consignment, ErrorCode>('retries.copy', async ({ value, chunks }) => ({
    value: (await appendAll(parts, value, chunks!))[0]!.errorCode,
  }));
  const failures = new FailureService({
    ...parts,
    retries,
    meterOf,
    async append({ tenant, topicId, partitions }, index, batch, reference) {
      const timeoutMs = reference === undefined ? PUBLISH_TIMEOUT_MS : UPLOADS_TIMEOUT_MS;
      const leader = membership.leaderOf(partitions[index]!);
      const value = {
        principal: operatorIn(tenant),
        topicId,
        partitionCount: partitions.length,
        indexes: [index],
        origins: reference && [[[0, { reference }] as const]],
        timeoutMs,
      };
      const answer = leader && (await appendThere(leader.nodeId, { value, chunks: [batch] }, timeoutMs));
      return answer?.value ?? ErrorCode.LeaderNotAvailable;
    },
  });
  return { retries, failures };
}
