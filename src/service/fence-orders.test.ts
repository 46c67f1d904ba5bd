import { expect, test, vi } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { FENCES_PER_TOPIC_MAX, fencesOn, withFence, withoutFences } from '../control/fences.js';
import { checkWritable } from '../control/mirror-records.js';
import { Refusal } from '../control/refusal.js';
import { TopicCatalog } from '../control/topics.js';
import { AdminRig } from '../kafka/apis/testing/admin-rig.js';
import { ANONYMOUS } from '../tenancy/principal.js';
import type { ConfigAlteration } from './config-requests.js';
import { ConfigService } from './configs.js';
import { fenceEdit } from './mirror-terms.js';

type Edits = ConfigAlteration['configs'];
const set = (owner: string) => fenceEdit({ owner, isFenced: true });
const lift = (owner: string) => fenceEdit({ owner, isFenced: false });
const RETENTION = { name: 'retention.ms', value: '5000' };

async function setUp() {
  const rig = new AdminRig();
  const node = rig.node();
  await node.create('a');
  const [syncView, syncPeers] = [vi.fn(node.syncView), vi.fn(() => Promise.resolve())];
  const catalog = new TopicCatalog(node);
  const service = new ConfigService({ ...node, catalog, syncView, syncPeers });
  const alter = async (configs: Edits, { replaces = false, validateOnly = false, principal = ANONYMOUS } = {}) => {
    const resources = [{ resourceType: 2, resourceName: 'a', configs }];
    return (await rig.finish(service.alter(principal, resources, { replaces, validateOnly })))[0];
  };
  const topic = () => node.view.topic('default', 'a')!;
  return { rig, node, catalog, service, alter, topic, fences: () => fencesOn(topic().record), syncView, syncPeers };
}

test('a topic is read-only until every owner has lifted its own fence', async () => {
  const { alter, topic, fences } = await setUp();
  for (const owner of ['west.1', 'north.2', 'west.1']) expect(await alter([set(owner)])).toBeUndefined();
  expect(fences()).toEqual(['west.1', 'north.2']);
  expect((await alter([lift('west.2')]))?.message).toContain('fenced by west.1, north.2');
  expect(await alter([lift('west.1')])).toBeUndefined();
  expect(checkWritable(topic().record)?.errorCode).toBe(ErrorCode.PolicyViolation);
  for (const _ of ['once', 'again']) expect(await alter([lift('north.2')])).toBeUndefined();
  expect(checkWritable(topic().record)).toBeUndefined();
});

test('no change of settings, and no promotion, sets or drops a fence', async () => {
  const { rig, node, catalog, alter, topic, fences } = await setUp();
  await alter([set('west.1')]);
  const refused: Edits[] = [
    [{ name: 'quorate.fenced', value: 'false' }],
    [{ name: 'quorate.fenced', value: null, configOperation: 1 }],
    [{ name: 'quorate.fence.west.1', value: 'false' }],
    [RETENTION, lift('west.1')],
    [set('not an owner')],
  ];
  for (const edits of refused) expect((await alter(edits))?.errorCode).toBe(ErrorCode.InvalidRequest);
  expect((await alter([set('north.2')], { replaces: true }))?.errorCode).toBe(ErrorCode.InvalidRequest);
  for (const edits of [[RETENTION], []]) expect(await alter(edits, { replaces: true })).toBeUndefined();
  const mirror = { name: 'm', mirrorId: '1', sourceTopicId: 'x', epochFloor: 0, isPromoted: true };
  await rig.finish(catalog.relink([topic()], () => ({ mirror }), 1000));
  expect([fences(), topic().record.mirror]).toEqual([['west.1'], mirror]);
  for (const name of ['quorate.fenced', set('west.1').name]) await node.create('b', 1, ANONYMOUS, { [name]: 'true' });
  expect(node.view.topic('default', 'b')).toBeUndefined();
});

test('a request may mix fences with other changes, and is answered in order', async () => {
  const { rig, node, service, topic, fences } = await setUp();
  await node.create('b');
  const resources = [
    { resourceType: 2, resourceName: 'absent', configs: [set('west.1')] },
    { resourceType: 2, resourceName: 'b', configs: [{ name: 'unknown', value: '1' }] },
    { resourceType: 2, resourceName: 'a', configs: [set('west.1')] },
  ];
  const outcomes = await rig.finish(service.alter(ANONYMOUS, resources, { replaces: false, validateOnly: false }));
  const expected = [ErrorCode.UnknownTopicOrPartition, ErrorCode.InvalidConfig, undefined];
  expect([outcomes.map((each) => each?.errorCode), fences(), topic().record.config]).toEqual([
    expected,
    ['west.1'],
    {},
  ]);
});

test('only an order that was allowed makes nodes catch up with the store', async () => {
  const { alter, fences, syncView, syncPeers } = await setUp();
  const counts = () => [syncView.mock.calls.length, syncPeers.mock.calls.length];
  const denial = await alter([set('west.1')], { principal: { tenant: 'default', user: 'nobody' } });
  expect([denial?.errorCode, counts()]).toEqual([ErrorCode.TopicAuthorizationFailed, [0, 0]]);
  await alter([set('west.1')], { validateOnly: true });
  expect([fences(), counts()]).toEqual([[], [1, 0]]);
  await alter([set('west.1')]);
  expect(counts()).toEqual([2, 1]);
});

test('fences are bounded, an old one has the owner local, and a reversed mirror can set none', () => {
  const fencedBy = Array.from({ length: FENCES_PER_TOPIC_MAX }, (_, at) => `m.${at}`);
  expect(withFence({ isFenced: true, fencedBy }, 'more')).toBeInstanceOf(Refusal);
  expect(withFence({ isFenced: true }, 'm.1')).toEqual({ isFenced: true, fencedBy: ['local', 'm.1'] });
  expect(withoutFences({ isFenced: true }, 'local')).toEqual({});
  const mirror = { name: 'back', mirrorId: '2', sourceTopicId: 'x', epochFloor: 0, reverses: 'standby.1' };
  expect(withFence({ mirror }, 'standby.1')).toEqual({});
});
