import { type Clock, sleep } from '../../platform/clock.js';
import type { Disk } from '../../platform/disk.js';
import { type Random, randomId } from '../../platform/random.js';
import type { Teardown } from '../../platform/teardown.js';
import type { LogState } from '../../storage/log-state.js';
import type { Logger } from '../../telemetry/logger.js';
import { compareAndSwap } from '../compare-and-swap.js';
import { checkStore, type Identity } from '../identity.js';
import { keys } from '../records.js';
import { type MetadataStore, StoreClosedError } from '../store/store.js';
import type { ClusterView } from '../view.js';
import { readOutline } from './outline.js';
import { reportWrites } from './reports.js';
import type { NodeReport } from './snapshot.js';

const LOOK_AGAIN_MS = 200;

export interface ParticipantParts {
  readonly nodeId: number;
  readonly known: Identity | undefined;
  readonly logs: readonly LogState[];
  readonly store: MetadataStore;
  readonly view: ClusterView;
  readonly disk: Disk;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly teardown: Teardown;
  /** Called once the node is known to belong to the cluster that is being restored. */
  readonly onRestore?: (() => void) | undefined;
}

/** Tells a restore what this node holds, and resolves once it has ended. The node changes nothing meanwhile. */
export async function takePartInRestore(parts: ParticipantParts): Promise<void> {
  const { nodeId, known, logs, store, view, clock, logger, teardown } = parts;
  if (known !== undefined) checkStore({ ...known, storeRevision: 0 }, view.cluster?.clusterId, view.revision);
  if (view.cluster?.filling === 'grow')
    throw new Error('"quorate cluster grow" has not finished filling the metadata store; run it again');
  parts.onRestore?.();
  const report: NodeReport = {
    nodeId,
    revision: known?.storeRevision ?? 0,
    copies: logs.map(({ identity, promisedEpoch, end }) => ({ ...identity, promisedEpoch, end })),
    outline: await readOutline(parts.disk),
  };
  const isOver = (): boolean => view.cluster?.filling === undefined;
  const rest = async (): Promise<void> => {
    await sleep(clock, LOOK_AGAIN_MS);
    if (teardown.hasBegun) throw new StoreClosedError();
  };
  const markRevision = (): number => view.revisionOf(keys.cluster);
  // Each run of the command sets the mark anew, and drops the reports that it finds.
  while (!isOver()) {
    const revision = markRevision();
    const isCurrent = (): boolean => markRevision() === revision;
    for (const write of reportWrites(report, randomId(parts.random))) {
      const transaction = { expect: [{ key: keys.cluster, revision }], apply: [write] };
      const decide = () => ({ outcome: true, transaction: isCurrent() ? transaction : undefined });
      while ((await compareAndSwap(store, decide)) !== true) await rest();
    }
    logger.warn({ replicas: logs.length }, 'waiting for "quorate cluster restore" to finish');
    while (isCurrent()) await rest();
  }
}
