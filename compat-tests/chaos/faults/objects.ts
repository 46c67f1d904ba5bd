import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { type BrokerNode, waitFor } from '../../../scripts/cluster/index.js';
import { type S3Fault, type S3Request, SLOW_DOWN } from '../../../scripts/cluster/s3-proxy.js';
import { SpecialTime } from '../../support/requests.js';
import { expectWritable } from '../clients/marked-record.js';
import { metric } from '../rig/inspect.js';
import type { Fault, Stage } from '../stage.js';

export const READ_FAULTS: readonly S3Fault[] = [
  { status: 500, code: 'InternalError' },
  'cut reply',
  'corrupt reply',
  'stall reply',
];
const isSegment = ({ key }: S3Request): boolean => key.endsWith('.segment');

export function setFault({ objects }: Stage, fault: Stage['objects']['proxies'][number]['fault']): void {
  for (const proxy of objects.proxies) proxy.fault = fault;
}

async function failReads(stage: Stage): Promise<string> {
  const { archive } = stage;
  const fault = stage.dice.pick(READ_FAULTS);
  // What was uploaded since the last replay is in no cache.
  const offset = await archive.offset(SpecialTime.Latest);
  setFault(stage, ({ method, headers }) => (method === 'GET' && headers.range !== undefined ? fault : undefined));
  await waitFor('records to leave the disks', async () => (await archive.offset(SpecialTime.EarliestLocal)) > offset);
  const leader = await archive.leader();
  const failures = () => metric(leader, 'quorate_object_read_failures_total');
  const before = await failures();
  await waitFor('a read to fail', async () => {
    if ((await archive.read(offset)).nextOffset > offset)
      stage.history.violated('phantom', 'a failed read gave records');
    return (await failures()) > before;
  });
  setFault(stage, undefined);
  await archive.replay();
  return `reads met ${JSON.stringify(fault)}, gave nothing, and then gave everything`;
}

async function loseStore(stage: Stage): Promise<string> {
  const { archive } = stage;
  const manner = stage.dice.pick(['refused', 'reset', 'ignored'] as const);
  let callCount = 0;
  setFault(stage, () => {
    callCount++;
    return manner === 'ignored' ? sleep(10_000, 'reset' as const) : manner === 'reset' ? manner : SLOW_DOWN;
  });
  await waitFor('the outage to be noticed', () => callCount > 0);
  // A step that had its answer before the outage may still finish.
  await sleep(1000);
  const localOffset = await archive.offset(SpecialTime.EarliestLocal);
  await expectWritable(stage, stage.nodes);
  await sleep(2000 + stage.dice.below(2000));
  const endOffset = await archive.offset(SpecialTime.Latest);
  assert.equal(await archive.offset(SpecialTime.EarliestLocal), localOffset, 'nothing local may go during an outage');
  assert((await archive.read(endOffset - 1)).nextOffset >= endOffset, 'the tail must be readable');
  setFault(stage, undefined);
  await waitFor('uploads to catch up', async () => (await archive.offset(SpecialTime.EarliestLocal)) >= endOffset);
  return `every call was ${manner}, while ${endOffset - localOffset} records stayed on the disks`;
}

/** Kills whichever node next makes such a call, just before the store acts on it or just after. */
async function killDuring(stage: Stage, method: 'PUT' | 'DELETE'): Promise<string> {
  const { objects, nodes, archive } = stage;
  const moment = stage.dice.pick(['fault', 'afterwards'] as const);
  let struck: { node: BrokerNode; key: string; dead: Promise<unknown> } | undefined;
  for (const node of nodes) {
    objects.proxies[node.nodeId]![moment] = async (request: S3Request) => {
      if (struck !== undefined || request.method !== method || !isSegment(request)) return undefined;
      struck = { node, key: request.key, dead: node.kill() };
      return struck.dead.then(() => undefined);
    };
  }
  const { node, key, dead } = await waitFor(`a ${method}`, () => struck);
  await dead;
  for (const proxy of objects.proxies) proxy.heal();
  const endOffset = await archive.offset(SpecialTime.Latest);
  await waitFor('another node to carry on', async () => (await archive.offset(SpecialTime.EarliestLocal)) >= endOffset);
  await waitFor(`${key} to be collected`, async () => (await objects.store.stat(key)) === undefined);
  await archive.replay();
  await node.restart();
  return `node ${node.nodeId} died ${moment === 'fault' ? 'before' : 'after'} the store acted on its ${method}, and the object was collected`;
}

export const OBJECT_FAULTS: readonly Fault[] = [
  { name: 'object-reads-fail', run: failReads },
  { name: 'object-store-outage', run: loseStore },
  { name: 'leader-killed-during-upload', run: (stage) => killDuring(stage, 'PUT') },
  { name: 'leader-killed-during-deletion', run: (stage) => killDuring(stage, 'DELETE') },
];
