// A cluster node's own copy of what a restore needs in order to make sense of its replicas. A backup is always older
// than the data, and knows neither the names of newer topics nor that a retention has been raised since.
import { type Clock, nextTurn } from '../../platform/clock.js';
import type { Disk } from '../../platform/disk.js';
import { seal, unseal } from '../../storage/sealed-file.js';
import { keys } from '../records.js';
import type { ClusterView } from '../view.js';
import { ENTRIES_PER_TURN, type Entry, isInOutline, type Snapshot, withoutSecrets } from './snapshot.js';

const OUTLINE_PATH = 'outline';
export const OUTLINE_EVERY_MS = 1000;
const FORMAT = { magic: 'QOUT', version: 1 };

/** Undefined if it is missing or damaged. The other nodes have theirs. */
export async function readOutline(disk: Disk): Promise<Snapshot | undefined> {
  const file = await disk.readFile(OUTLINE_PATH);
  const body = file && unseal(FORMAT, file, OUTLINE_PATH);
  if (body === undefined) return undefined;
  const [head, ...slices] = body.toString().split('\n');
  return { ...(JSON.parse(head!) as Snapshot), entries: slices.flatMap((slice) => JSON.parse(slice) as Entry[]) };
}

export class OutlineKeeper {
  private saved: readonly Entry[] = [];
  private savedRevision = 0;
  private saving = Promise.resolve();

  constructor(
    private readonly view: ClusterView,
    private readonly disk: Disk,
    private readonly clock: Clock,
  ) {}

  /** Writes nothing unless the outline has changed, which an election does not make it. */
  save(): Promise<void> {
    const write = (): Promise<void> => this.write();
    return (this.saving = this.saving.then(write, write));
  }

  private async write(): Promise<void> {
    const { view, saved } = this;
    const { revision } = view;
    if (revision === this.savedRevision) return;
    const entries = [
      ...[...view.texts].filter(([key]) => isInOutline(key)).map(withoutSecrets),
      ...movedPartitions(view),
    ];
    const isSame = entries.length === saved.length && entries.every((entry, at) => isEqual(entry, saved[at]!));
    if (!isSame) {
      const body = [Buffer.from(JSON.stringify({ clusterId: view.cluster!.clusterId, revision }))];
      for (let at = 0; at < entries.length; at += ENTRIES_PER_TURN) {
        body.push(Buffer.from(`\n${JSON.stringify(entries.slice(at, at + ENTRIES_PER_TURN))}`));
        await nextTurn(this.clock);
      }
      await this.disk.replaceFile(OUTLINE_PATH, [seal(FORMAT, body)]);
    }
    [this.saved, this.savedRevision] = [entries, revision];
  }
}

function isEqual(a: Entry, b: Entry): boolean {
  return a[0] === b[0] && a[1] === b[1];
}

/** The wanted nodes of the partitions that are no longer where their topic's record first placed them. */
function* movedPartitions(view: ClusterView): Iterable<Entry> {
  for (const { topicId, record, partitions } of view.allTopics()) {
    for (const { index, assignment } of partitions) {
      const { nodeIds, pinned } = assignment;
      const first = record.placement[index]!;
      if (pinned === true || nodeIds.length !== first.length || nodeIds.some((nodeId, at) => nodeId !== first[at]))
        yield [keys.partition(topicId, index), JSON.stringify({ nodeIds, pinned })];
    }
  }
}
