import { resolve } from 'node:path';
import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import { Refusal } from '../control/refusal.js';
import type { ClusterView } from '../control/view.js';
import type { PartitionSet } from '../partition/partition-set.js';
import type { DiskSpace } from '../storage/disk-space.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { AdminRefusals } from './admin-refusals.js';

const NO_SUCH_DIRECTORY = new Refusal(ErrorCode.LogDirNotFound, 'A node has only its data directory.');
const NO_SUCH_PARTITION = new Refusal(ErrorCode.UnknownTopicOrPartition, 'There is no such topic or partition.');
const NO_COPY_HERE = new Refusal(ErrorCode.ReplicaNotAvailable, 'This node has no copy of the partition.');

/** The disk's figures would show a tenant how much the others store. */
const UNKNOWN_SPACE = { totalBytes: -1, freeBytes: -1 };

export interface LogDirParts {
  readonly partitions: Pick<PartitionSet, 'byLogId'>;
  readonly space: Pick<DiskSpace, 'disk'>;
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly view: ClusterView;
  readonly access: Access;
  readonly metrics: Metrics;
}

export interface LogDirDescription {
  readonly path: string;
  readonly totalBytes: number;
  readonly freeBytes: number;
  readonly replicas: readonly { readonly topic: string; readonly index: number; readonly sizeBytes: number }[];
}

/** Describes this node's one data directory, and the copies in it that belong to the caller's tenant. */
export class LogDirService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: LogDirParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  /** There is nowhere to move a copy to, so a wish for a directory succeeds only if the copy is there already. */
  async confirm(
    principal: Principal,
    wishes: readonly { readonly path: string; readonly topic: string; readonly index: number }[],
  ): Promise<{ topic: string; index: number; errorCode: ErrorCode }[]> {
    const { access, partitions, view, syncView, settings } = this.parts;
    await syncView();
    const denial = access.checkOperator(principal, 'Alter');
    const ownPath = resolve(settings['data.dir']);
    return wishes.map(({ path, topic, index }) => {
      const info = view.topic(principal.tenant, topic)?.partitions[index];
      const elsewhere = info && (partitions.byLogId.has(info.logId) ? undefined : NO_COPY_HERE);
      const absence = info === undefined ? NO_SUCH_PARTITION : elsewhere;
      const refusal = this.refusals.count(principal, denial ?? (path === ownPath ? absence : NO_SUCH_DIRECTORY));
      return { topic, index, errorCode: refusal?.errorCode ?? ErrorCode.None };
    });
  }

  /** Null asks for every partition. One that has no copy here is left out. */
  async describe(
    principal: Principal,
    wanted: readonly { readonly topic: string; readonly partitions: readonly number[] }[] | null,
  ): Promise<LogDirDescription | Refusal> {
    const { access, partitions, space, syncView, settings } = this.parts;
    const [figures] = await Promise.all([
      access.isOperator(principal) ? space.disk.space() : UNKNOWN_SPACE,
      syncView(),
    ]);
    const denial = access.check(principal, 'Describe', 'Cluster');
    if (denial !== undefined) return this.refusals.count(principal, denial);
    const indexesByTopic = new Map<string, Set<number>>();
    for (const { topic, partitions: indexes } of wanted ?? []) {
      const known = indexesByTopic.get(topic) ?? new Set();
      for (const index of indexes) known.add(index);
      indexesByTopic.set(topic, known);
    }
    const replicas = [...partitions.byLogId.values()]
      .filter(
        ({ info: { topic, index } }) =>
          topic.tenant === principal.tenant && (wanted === null || indexesByTopic.get(topic.name)?.has(index) === true),
      )
      .map(({ info, log }) => ({ topic: info.topic.name, index: info.index, sizeBytes: log.sizeBytes }));
    return { path: resolve(settings['data.dir']), ...figures, replicas };
  }
}
