import type { ClusterView } from '../control/view.js';
import { OUTLINE_EVERY_MS, OutlineKeeper } from '../control/restore/outline.js';
import { Chore } from '../platform/chore.js';
import { systemClock } from '../platform/clock.js';
import { NodeDisk } from '../platform/node-disk.js';
import type { Teardown } from '../platform/teardown.js';
import type { Logger } from '../telemetry/logger.js';

/** One copy does for all of a host's cores. A full disk must not stop a node, so a failure is only logged. */
export function keepOutline(view: ClusterView, dataDir: string, teardown: Teardown, logger: Logger): void {
  const keeper = new OutlineKeeper(view, new NodeDisk(dataDir), systemClock);
  let isFailing = false;
  const complain = (error: unknown): void => {
    if (!isFailing) logger.warn({ err: error }, 'cannot save the outline of the metadata that a restore would use');
    isFailing = true;
  };
  const save = (): Promise<void> => keeper.save().then(() => void (isFailing = false), complain);
  const chore = new Chore(systemClock, OUTLINE_EVERY_MS, save, complain);
  teardown.add(() => {
    chore.stop();
    return save();
  });
}
