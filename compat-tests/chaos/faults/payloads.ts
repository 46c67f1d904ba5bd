import { setTimeout as sleep } from 'node:timers/promises';
import { type BrokerNode, waitFor } from '../../../scripts/cluster/index.js';
import type { S3Request } from '../../../scripts/cluster/s3-proxy.js';
import { ErrorCode } from '../../../wire/errors.js';
import { SpecialTime } from '../../support/requests.js';
import type { Fault, Stage } from '../stage.js';
import { READ_FAULTS, setFault } from './objects.js';

/** Longer than the gallery's producer waits. */
const HOLD_MS = 2500;

const isUpload = ({ method, key }: S3Request): boolean => method === 'PUT' && key.endsWith('.payload');

/** Lets `strike` hold the reply to the next upload, which the store has carried out, and waits for its object to go. */
async function afterUpload(stage: Stage, strike: (node: BrokerNode) => Promise<unknown>): Promise<BrokerNode> {
  const { objects, nodes, gallery } = stage;
  let struck: { node: BrokerNode; key: string; over: Promise<boolean> } | undefined;
  for (const node of nodes) {
    objects.proxies[node.nodeId]!.afterwards = (request) => {
      if (struck !== undefined || !isUpload(request)) return undefined;
      const over = Promise.all([objects.store.stat(request.key), strike(node)]).then(([facts]) => facts !== undefined);
      return (struck = { node, key: request.key, over }).over;
    };
  }
  const { node, key, over } = await waitFor('an upload of a payload', () => struck);
  const wasStored = await over;
  for (const proxy of objects.proxies) proxy.heal();
  // The store may have dropped an upload whose sender had given up already.
  if (!wasStored && node.isRunning) return afterUpload(stage, strike);
  await waitFor(`${key} to be collected`, async () => (await objects.store.stat(key)) === undefined);
  const endOffset = await gallery.offset(SpecialTime.Latest);
  await waitFor('the next payload', async () => (await gallery.offset(SpecialTime.Latest)) > endOffset);
  await gallery.replay();
  return node;
}

async function failPublish(stage: Stage): Promise<string> {
  const node = await afterUpload(stage, () => sleep(HOLD_MS));
  return `node ${node.nodeId} uploaded a value and could not publish it, and the object was collected`;
}

async function killDuringUpload(stage: Stage): Promise<string> {
  const node = await afterUpload(stage, (leader) => leader.kill());
  await node.restart();
  return `node ${node.nodeId} died between an upload and its append, and the object was collected`;
}

async function failReads(stage: Stage): Promise<string> {
  const { gallery } = stage;
  const fault = stage.dice.pick(READ_FAULTS);
  await waitFor('a payload', async () => (await gallery.offset(SpecialTime.Latest)) > 0);
  setFault(stage, ({ method, key }) => (method === 'GET' && key.endsWith('.payload') ? fault : undefined));
  await waitFor('a fetch to be refused', async () => {
    const offset = (await gallery.offset(SpecialTime.Latest)) - 1;
    const { errorCode, nextOffset } = await gallery.read(offset);
    if (nextOffset > offset) stage.history.violated('phantom', 'a failed read gave a payload');
    return errorCode === ErrorCode.KafkaStorageError;
  });
  setFault(stage, undefined);
  return `reads of payloads met ${JSON.stringify(fault)}, gave nothing, and then gave all ${await gallery.replay()}`;
}

export const PAYLOAD_FAULTS: readonly Fault[] = [
  { name: 'payload-publish-fails', run: failPublish },
  { name: 'payload-reads-fail', run: failReads },
  { name: 'leader-killed-before-publish', run: killDuringUpload },
];
