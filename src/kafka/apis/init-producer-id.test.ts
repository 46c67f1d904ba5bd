import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { InitProducerId } from '../../../wire/generated/init-producer-id.js';
import { firstProducerIdOf } from '../../control/producer-ids.js';
import { CLUSTER_ID } from '../../control/testing/metadata-rig.js';
import { initProducerId } from './init-producer-id.js';
import { AdminRig, versionsOf } from './testing/admin-rig.js';

const FIRST_ID = firstProducerIdOf(CLUSTER_ID);

function start(version?: number) {
  const node = new AdminRig().node();
  node.services.producers.start();
  return { store: node.store, init: node.client(InitProducerId, initProducerId, { version }) };
}

describe('InitProducerId', () => {
  it.each(versionsOf(InitProducerId))('v%i gives each caller a new id at epoch 0', async (version) => {
    const { init } = start(version);
    const previous = version >= 3 ? { producerId: 0, producerEpoch: 0 } : {};
    expect(await init({ transactionalId: null })).toMatchObject({
      errorCode: 0,
      producerId: FIRST_ID,
      producerEpoch: 0,
    });
    expect(await init({ transactionalId: null, ...previous })).toMatchObject({
      errorCode: 0,
      producerId: FIRST_ID + 1,
      producerEpoch: 0,
    });
  });

  it.each([
    [{ transactionalId: '' }, ErrorCode.InvalidRequest],
    [{ transactionalId: null, producerId: 5 }, ErrorCode.InvalidRequest],
  ])('refuses %j with error %i', async (request, errorCode) => {
    expect(await start().init(request)).toMatchObject({ errorCode, producerId: -1, producerEpoch: -1 });
  });

  it('asks the client to retry until it has its first block, and then needs no store', async () => {
    const { store, init } = start();
    store.away = true;
    expect((await init({ transactionalId: null })).errorCode).toBe(ErrorCode.CoordinatorLoadInProgress);
    store.away = false;
    expect((await init({ transactionalId: null })).producerId).toBe(FIRST_ID);
    store.away = true;
    expect((await init({ transactionalId: null })).producerId).toBe(FIRST_ID + 1);
  });
});
