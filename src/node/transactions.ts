import { ErrorCode } from '../../wire/errors.js';
import { MarkerWriter, type MarkerWriterParts } from '../partition/marker-writer.js';
import type { Partition } from '../partition/partition.js';
import type { GroupService } from '../service/groups.js';
import { TransactionOffsetService } from '../service/transaction-offsets.js';
import { TransactionService, type TransactionServiceParts } from '../service/transactions.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';

export interface TransactionParts extends Omit<TransactionServiceParts, 'writeMarker'>, MarkerWriterParts {
  readonly groups: GroupService;
  readonly partitionOf: (logId: number) => Partition | undefined;
}

/** The coordinator, and the two kinds of place that its markers go to. */
export function wireTransactions(parts: TransactionParts) {
  const markers = new MarkerWriter(parts);
  const transactions: TransactionService = new TransactionService({
    ...parts,
    writeMarker(info, marker) {
      if (info.topic.tenant === SYSTEM_TENANT) return transactionOffsets.writeMarker(info, marker);
      const partition = parts.partitionOf(info.logId);
      return partition === undefined
        ? Promise.resolve(ErrorCode.NotLeaderOrFollower)
        : markers.write(partition, marker);
    },
  });
  const transactionOffsets = new TransactionOffsetService({ ...parts, transactions });
  return { markers, transactions, transactionOffsets };
}
