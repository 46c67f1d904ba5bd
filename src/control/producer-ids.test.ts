import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { firstProducerIdOf, ProducerIds, wasIssuedHere } from './producer-ids.js';
import { keys } from './records.js';
import { CLUSTER_ID, MetadataRig } from './testing/metadata-rig.js';

function start(rig: MetadataRig, blockSize: number) {
  const node = rig.connect();
  const ids = new ProducerIds(node, blockSize);
  ids.start();
  return { store: node.store, ids };
}

describe('ProducerIds', () => {
  it('never gives an id twice, through restarts, stale views, outages and lost replies', async () => {
    const action = fc.constantFrom('take', 'take', 'take', 'take', 'restart', 'lagging', 'away', 'lose');
    const steps = fc.array(fc.tuple(fc.nat(2), action), { minLength: 20, maxLength: 60 });
    let takenCount = 0;
    const property = fc.asyncProperty(steps, async (script) => {
      const rig = new MetadataRig();
      const nodes = [start(rig, 4), start(rig, 4), start(rig, 4)];
      const taking: Promise<number | undefined>[] = [];
      for (const [at, step] of script) {
        const { store, ids } = nodes[at]!;
        if (step === 'take') taking.push(ids.next(1000), ids.next(1000));
        else if (step === 'lose') store.repliesToLose++;
        else if (step === 'restart') {
          ids.close();
          nodes[at] = start(rig, 4);
        } else store[step] = !store[step];
        await rig.clock.advance(200);
      }
      await rig.clock.advance(1000);
      const taken = (await Promise.all(taking)).filter((id) => id !== undefined);
      expect(new Set(taken).size).toBe(taken.length);
      takenCount += taken.length;
    });
    await fc.assert(property, { seed: 3, numRuns: 100 });
    expect(takenCount).toBeGreaterThan(1000);
  });

  it('always has half a block in hand for an outage, and recovers after one', async () => {
    for (let used = 0; used < 25; used++) {
      const rig = new MetadataRig();
      const { store, ids } = start(rig, 10);
      for (let at = 0; at < used; at++) await rig.finish(ids.next(100));
      await rig.clock.settle();
      store.away = true;
      let left = 0;
      while ((await rig.finish(ids.next(10))) !== undefined) left++;
      expect(left).toBeGreaterThan(5);
      store.away = false;
      expect(await rig.finish(ids.next(1000))).toBe(firstProducerIdOf(CLUSTER_ID) + used + left);
    }
  });

  it('leaves the low ids to Kafka, and remembers those that the cluster once issued', async () => {
    const rig = new MetadataRig();
    const node = rig.connect();
    const apply = [{ put: keys.counter('producer-id'), value: JSON.stringify({ next: 500 }) }];
    await rig.finish(node.store.transact({ expect: [], apply }));
    const ids = new ProducerIds(node, 10);
    ids.start();
    const id = (await rig.finish(ids.next(1000)))!;
    await rig.finish(node.store.sync());
    expect(id).toBeGreaterThanOrEqual(2 ** 48);
    const candidates = [-1, 0, 499, 500, id - 1, id, id + 1000, firstProducerIdOf('another cluster')];
    expect(candidates.filter((each) => wasIssuedHere(node.view, each))).toEqual([0, 499, id]);
  });

  it('keeps no timer once it is closed', async () => {
    const rig = new MetadataRig();
    const { store, ids } = start(rig, 10);
    store.away = true;
    const waiting = ids.next(1000);
    await rig.clock.settle();
    ids.close();
    expect(await waiting).toBeUndefined();
    expect(rig.clock.timerCount).toBe(0);
  });
});
