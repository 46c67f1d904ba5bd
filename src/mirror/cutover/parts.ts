import type { MirrorRecord } from '../../control/mirror-records.js';
import type { MetadataStore } from '../../control/store/store.js';
import type { TenantWriter } from '../../control/tenant-writer.js';
import type { ClusterView, TopicInfo } from '../../control/view.js';
import type { MarkerWriter } from '../../partition/marker-writer.js';
import type { Random } from '../../platform/random.js';
import type { BulkCalls } from '../../replication/bulk-calls.js';
import type { Audit } from '../../service/audit.js';
import type { FetchService } from '../../service/fetch.js';
import type { GroupRouter } from '../../service/group-router.js';
import type { LogBoundsFinder } from '../../service/log-bounds.js';
import type { MirrorParts } from '../mirrors.js';
import type { SourceClient } from '../source/client.js';

export const STORE_TIMEOUT_MS = 10_000;

export interface CutoverParts extends MirrorParts {
  readonly store: MetadataStore;
  readonly tenantWriter: TenantWriter;
  readonly router: GroupRouter;
  readonly bounds: LogBoundsFinder;
  readonly markers: MarkerWriter;
  readonly fetch: FetchService;
  readonly bulk: BulkCalls;
  readonly audit: Audit;
  readonly random: Random;
  readonly syncView: () => Promise<void>;
  readonly syncPeers: () => Promise<unknown>;
  readonly isStopped: () => boolean;
}

/** A mirror as it was when some work began, and a client for that work. */
export interface Subject {
  readonly tenant: string;
  readonly name: string;
  readonly record: MirrorRecord;
  readonly client: SourceClient;
}

/** The mirror's topics, promoted or not. */
export function topicsOf(view: ClusterView, { tenant, record }: Pick<Subject, 'tenant' | 'record'>): TopicInfo[] {
  return [...view.topicsOf(tenant)].filter((topic) => topic.record.mirror?.mirrorId === record.id);
}

/** Names a few, and counts the rest. */
export function some(names: readonly string[]): string {
  const shown = names.slice(0, 5).map((name) => name.slice(0, 300));
  return shown.join(', ') + (names.length > shown.length ? ` and ${names.length - shown.length} more` : '');
}
