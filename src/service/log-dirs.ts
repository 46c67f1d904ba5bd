import { resolve } from 'node:path';
import type { Settings } from '../config/settings.js';
import type { PartitionSet } from '../partition/partition-set.js';
import type { DiskSpace } from '../storage/disk-space.js';
import type { Principal } from '../tenancy/principal.js';

export interface LogDirParts {
  readonly partitions: Pick<PartitionSet, 'byLogId'>;
  readonly space: Pick<DiskSpace, 'disk'>;
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
}

export interface LogDirDescription {
  readonly path: string;
  readonly totalBytes: number;
  readonly freeBytes: number;
  readonly replicas: readonly { readonly topic: string; readonly index: number; readonly sizeBytes: number }[];
}

/** Describes this node's one data directory, and the copies in it that belong to the caller's tenant. */
export class LogDirService {
  constructor(private readonly parts: LogDirParts) {}

  /** Null asks for every partition. One that has no copy here is left out. */
  async describe(
    { tenant }: Principal,
    wanted: readonly { readonly topic: string; readonly partitions: readonly number[] }[] | null,
  ): Promise<LogDirDescription> {
    const { partitions, space, syncView, settings } = this.parts;
    const [figures] = await Promise.all([space.disk.space(), syncView()]);
    const indexesByTopic = new Map<string, Set<number>>();
    for (const { topic, partitions: indexes } of wanted ?? []) {
      const known = indexesByTopic.get(topic) ?? new Set();
      for (const index of indexes) known.add(index);
      indexesByTopic.set(topic, known);
    }
    const replicas = [...partitions.byLogId.values()]
      .filter(
        ({ info: { topic, index } }) =>
          topic.tenant === tenant && (wanted === null || indexesByTopic.get(topic.name)?.has(index) === true),
      )
      .map(({ info, log }) => ({ topic: info.topic.name, index: info.index, sizeBytes: log.sizeBytes }));
    return { path: resolve(settings['data.dir']), ...figures, replicas };
  }
}
