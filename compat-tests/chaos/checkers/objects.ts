// At the end of a run: nothing refers to an object that is gone, and nothing is stored that the catalog does not need.
import { waitFor } from '../../../scripts/cluster/index.js';
import { isMarkKey } from '../../../src/objects/marked-store.js';
import { scrape } from '../../support/metrics.js';
import { SpecialTime } from '../../support/requests.js';
import { total } from '../rig/inspect.js';
import type { Stage } from '../stage.js';
import type { Violation } from './records.js';

const COLLECTION_MS_MAX = 90_000;

/** Call once every writer has stopped. */
export async function checkObjects({ nodes, objects, archive, gallery }: Stage): Promise<Violation[]> {
  try {
    const endOffset = await archive.offset(SpecialTime.Latest);
    await waitFor(
      'the archive to leave the disks',
      async () => (await archive.offset(SpecialTime.EarliestLocal)) >= endOffset,
    );
    await archive.replay();
    await gallery.replay();
  } catch (error) {
    return [{ kind: 'dangling reference', detail: String(error) }];
  }
  let violation: Violation | undefined;
  const compare = async (): Promise<boolean> => {
    const samples = await Promise.all(nodes.map(scrape));
    const sum = (name: string, labels: Record<string, string> = {}) =>
      samples.reduce((all, each) => all + total(each, name, labels), 0);
    let [count, bytes, payloadCount] = [0, 0, 0];
    for await (const { key, sizeBytes } of objects.store.list('')) {
      if (isMarkKey(key)) continue;
      [count, bytes] = [count + 1, bytes + sizeBytes];
      if (key.endsWith('.payload')) payloadCount++;
    }
    const recordCount = (await gallery.offset(SpecialTime.Latest)) - (await gallery.offset(SpecialTime.Earliest));
    if (payloadCount !== recordCount) {
      const kind = payloadCount < recordCount ? 'dangling reference' : 'orphan';
      violation = { kind, detail: `the store has ${payloadCount} payloads for ${recordCount} records` };
      return false;
    }
    const [liveCount, liveBytes] = ['quorate_objects', 'quorate_object_bytes'].map((name) =>
      sum(name, { state: 'live' }),
    );
    const listedCount = sum('quorate_objects');
    const detail = `the store has ${count} objects of ${bytes} bytes; the catalog has ${listedCount}, of which ${liveCount} of ${liveBytes} bytes are live`;
    const isEqual = count === liveCount && bytes === liveBytes && listedCount === liveCount && count > 0;
    violation = isEqual ? undefined : { kind: count < liveCount! ? 'dangling reference' : 'orphan', detail };
    return isEqual;
  };
  await waitFor('the collector to finish', compare, COLLECTION_MS_MAX, 250).catch((error: unknown) => {
    violation ??= { kind: 'failed', detail: String(error) };
  });
  return violation === undefined ? [] : [violation];
}
