import { checkOwner, type Identity, readIdentity } from '../control/identity.js';
import { Registration } from '../control/registration.js';
import type { MetadataStore } from '../control/store/store.js';
import { ClusterView } from '../control/view.js';
import { guardView } from '../control/view-guard.js';
import { ProducerState } from '../partition/producer-state.js';
import { DiskSpace } from '../storage/disk-space.js';
import { Scrub } from '../storage/scrub.js';
import { Storage } from '../storage/storage.js';
import { every, type NodeParts, REVIEW_MS, storeKindOf } from './parts.js';

const MARK_DURABLE_MS = 1000;

export interface Foundation {
  readonly space: DiskSpace;
  readonly storage: Storage<ProducerState>;
  readonly store: MetadataStore;
  readonly view: ClusterView;
  readonly registration: Registration;
  readonly identity: Identity;
}

/** The node's own data, and the proof that it belongs with this metadata store. */
export async function openFoundation(parts: NodeParts): Promise<Foundation> {
  const { settings, storageLimits: limits, clock, teardown, fail } = parts;
  const space = new DiskSpace({
    ...parts,
    limits,
    reserveBytes: settings['disk.reserve.bytes'],
    sharerCount: settings.cores,
  });
  const { disk } = space;
  await space.measure();
  const owner = { nodeId: settings['node.id'], store: storeKindOf(settings) };
  const known = await readIdentity(disk);
  if (known !== undefined) checkOwner(known, owner.nodeId, owner.store);

  const damagePolicy = owner.store === 'etcd' ? 'estrange' : settings['journal.accept.loss'] ? 'accept' : 'refuse';
  const storage = await Storage.open({
    ...parts,
    disk,
    space,
    limits,
    damagePolicy,
    newDerived: () => new ProducerState(clock),
  });
  teardown.add(() => storage.close());
  if (known === undefined && storage.logs.size > 0)
    throw new Error('the file "identity" is missing from a data directory that holds records');

  for (;;) {
    const store = await parts.openStore(disk, fail);
    const view = new ClusterView(clock);
    const registration = new Registration({ ...parts, disk, store, view });
    teardown.add(() => store.close());
    teardown.add(() => registration.close());
    teardown.add(() => space.close());
    store.watch(guardView(view, fail));
    const identity = await registration.findCluster(known, owner, settings['journal.accept.loss']);
    if (identity !== undefined) {
      lookAfterDisk(parts, space, storage);
      return { space, storage, store, view, registration, identity };
    }
    const { takePartInRestore } = await import('../control/restore/take-part.js');
    const logs = Array.from(storage.logs.values(), ({ state }) => state);
    await takePartInRestore({ ...parts, nodeId: owner.nodeId, known, logs, store, view, disk });
    // A restore ends by changing what revisions mean, so everything is read again.
    await store.close();
  }
}

function lookAfterDisk(parts: NodeParts, space: DiskSpace, storage: Storage<ProducerState>): void {
  const { logs, repairs } = storage;
  const { settings, metrics } = parts;
  const scrub = new Scrub(logs, settings['log.scrub.interval.ms'], settings['log.scrub.bytes.per.second']);
  every(parts, MARK_DURABLE_MS, () => storage.markDurable());
  every(parts, REVIEW_MS, () => space.measure());
  every(parts, REVIEW_MS, () => space.keepBallast());
  every(parts, REVIEW_MS, () => storage.reviewPacks());
  every(parts, REVIEW_MS, () => scrub.advance(REVIEW_MS));
  const watermarkHelp = '0 is normal, 1 takes no new partitions, 2 also limits bursts, 3 also refuses writes.';
  metrics.gauge('quorate_disk_watermark', watermarkHelp, [], (emit) => emit(space.watermark));
  const freeHelp = "Free space on the data directory's file system.";
  metrics.gauge('quorate_disk_free_bytes', freeHelp, [], (emit) => emit(space.freeBytes));
  const damagedHelp = 'Segments with records that cannot be read and have not been repaired.';
  metrics.gauge('quorate_damaged_segments', damagedHelp, [], (emit) => emit(repairs.damagedCount));
  repairs.repaired = metrics
    .counter('quorate_repaired_segments_total', 'Segments that were repaired from a peer.', [])
    .cell();
}
