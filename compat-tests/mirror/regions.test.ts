import { expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import type { MirrorStatus } from '../../src/mirror/cutover/views.js';
import type { Created } from '../../src/mirror/service.js';
import { ErrorCode } from '../../wire/errors.js';
import { quorate, quorateJson } from '../support/cli.js';
import { untilCopied } from '../support/copies.js';
import { type Deployment, QUICK_GROUPS, STEADY_LEADERS, useDeployment } from '../support/deployment.js';
import { mirrorOf, putMirror } from '../support/mirror-records.js';
import { setOffset, untilOffset, untilStatus, verify, waitsFor } from '../support/mirrors.js';
import { useS3 } from '../support/object-store.js';
import { bodyOf, hashesIn, payloadKeysOf, sha256 } from '../support/payloads.js';
import type { TopicPartition } from '../support/requests.js';
import { readCommitted, Transactor } from '../support/transactor.js';
import { batchOf } from '../support/values.js';

const settings = { ...QUICK_GROUPS, ...STEADY_LEADERS };
const s3 = useS3(settings);
const east = useDeployment(1, { settings: QUICK_GROUPS });
const west = useDeployment(3, { settings });

const nodeOf = ({ nodes }: Deployment) => nodes.at(-1)!;
const creating = (name: string, from: Deployment, topics: string) =>
  `mirror create ${name} --from ${from.addresses.join()} --topics ${topics}`;
const promote = async (on: Deployment, flags: string) =>
  (await quorateJson<MirrorStatus>(nodeOf(on), `mirror promote ${flags} --quiet 300ms`)).promotion!.outcome!;
/** A client retries what a new leader or the store could not take just then. */
const write = ({ probe }: Deployment, to: TopicPartition, value: string | Buffer) =>
  waitFor('a write', async () => (await probe.produce(to, batchOf([value]))).errorCode === ErrorCode.None);
const refusalOf = async ({ probe }: Deployment, to: TopicPartition) =>
  (await probe.produce(to, batchOf(['no']))).errorCode;

test('a planned failover fences the old side, and the direction turns twice without a new copy', async () => {
  const orders = await east.probe.createTopic('orders');
  const values = [
    Buffer.from('east 1'),
    bodyOf(12_000_000),
    Buffer.from('west 1'),
    bodyOf(3_000_000),
    Buffer.from('east 2'),
  ];
  const { topicId } = await east.probe.describeTopic('orders');
  for (const value of values.slice(0, 2)) await write(east, orders, value);
  await setOffset(east.probe, 'billing', orders, 1);
  await quorateJson(nodeOf(west), creating('standby', east, 'orders'));
  await untilCopied(east.probe, west.probe, orders);
  expect(await verify(nodeOf(west), 'standby')).toMatchObject({ discrepancies: [], records: 2, positions: 1 });
  expect(await payloadKeysOf(s3.store, west.probe, 'orders')).not.toEqual([]);

  // The controller dies while the promotion waits, and the next one carries it on.
  await quorateJson(nodeOf(west), 'mirror promote standby --quiet 1h --no-wait');
  await untilStatus(nodeOf(west), 'standby', waitsFor('quiet'));
  await west.node(0).kill();
  await setOffset(east.probe, 'billing', orders, 2);
  expect(await promote(west, 'standby')).toMatchObject({ isSourceFenced: true, hasFinalOffsets: true, missing: [] });
  expect(await west.probe.committedOffset('billing', orders)).toBe(2);
  expect(await refusalOf(east, orders)).toBe(ErrorCode.PolicyViolation);
  await west.node(0).restart();
  await west.probe.waitUntilInSync('orders');
  for (const value of values.slice(2, 4)) await write(west, orders, value);
  await setOffset(west.probe, 'billing', orders, 4);

  expect(await quorate(nodeOf(east), creating('back', west, 'orders'))).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('exist here') as string,
  });
  const back = await quorateJson<Created>(nodeOf(east), `${creating('back', west, 'orders')} --reverse`);
  expect(back).toMatchObject({ reversed: ['orders'], discarded: [] });
  expect(await promote(east, 'back')).toMatchObject({ isSourceFenced: true, missing: [] });
  expect(await verify(nodeOf(east), 'back')).toMatchObject({ discrepancies: [], records: 4, positions: 1 });
  expect(await refusalOf(west, orders)).toBe(ErrorCode.PolicyViolation);
  await write(east, orders, values[4]!);
  expect(await east.probe.committedOffset('billing', orders)).toBe(4);
  expect(await east.probe.describeTopic('orders')).toMatchObject({ topicId });

  await quorateJson(nodeOf(west), `${creating('again', east, 'orders')} --reverse`);
  await untilCopied(east.probe, west.probe, orders);
  for (const { probe } of [east, west]) expect(await hashesIn(probe, orders)).toEqual(values.map(sha256));
  for (const [side, name] of [
    [west, 'standby'],
    [east, 'back'],
  ] as const)
    await untilStatus(nodeOf(side), name, ({ strandedRecords }) => strandedRecords === 0);
  // No mirror that is left over has fenced the side that is now in use.
  expect(await refusalOf(east, orders)).toBe(ErrorCode.None);
});

test('after a lost region, force aborts what is open, and the old tail is never dropped unasked', async () => {
  const [ledger, intact] = [await east.probe.createTopic('ledger'), await east.probe.createTopic('intact')];
  await write(east, ledger, 'copied');
  await write(east, intact, 'copied');
  const producer = await Transactor.start(east.probe, 2, 'open', 600_000);
  await producer.write(ledger, 'undecided');
  // A position beyond the log stands for one that the copy has not reached.
  await setOffset(east.probe, 'audit', ledger, 50);
  await quorateJson(nodeOf(west), creating('rescue', east, 'ledger|intact'));
  for (const of of [ledger, intact]) await untilCopied(east.probe, west.probe, of);
  await untilOffset(west.probe, 'audit', ledger, 2);

  // East takes writes that west never hears of, and is then lost.
  await Promise.all(west.nodes.map((node) => node.kill()));
  await write(east, ledger, 'tail 1');
  await write(east, ledger, 'tail 2');
  await nodeOf(east).kill();
  await Promise.all(west.nodes.map((node) => node.restart()));
  expect(await quorate(nodeOf(west), 'mirror promote rescue --timeout 300ms')).toMatchObject({ status: 1 });
  const outcome = await promote(west, 'rescue --force');
  expect(outcome).toMatchObject({ abortedTransactions: 1, isSourceFenced: false, hasFinalOffsets: false });
  expect(outcome.missing).toContainEqual({ topic: 'ledger', partition: 0, endOffset: 2, sourceEndOffset: null });
  await write(west, ledger, 'west');
  expect(await readCommitted(west.probe, ledger)).toEqual(['copied', 'west']);

  await nodeOf(east).restart();
  // A fence that could not be set yet is a problem.
  const isSettled = ({ strandedRecords, problems }: MirrorStatus) => strandedRecords === 2 && problems.length === 0;
  const { stranded } = await untilStatus(nodeOf(west), 'rescue', isSettled);
  expect(stranded).toEqual([{ topic: 'ledger', partition: 0, fromOffset: 2, endOffset: 4 }]);
  expect(await refusalOf(east, ledger)).toBe(ErrorCode.PolicyViolation);
  const reversing = `${creating('return', west, 'ledger|intact')} --reverse`;
  const refused = await quorate(nodeOf(east), reversing);
  expect(refused.status).toBe(1);
  expect(refused.stderr).toContain('ledger/0 from offset 2 to 4');
  expect((await east.probe.readTexts(ledger)).slice(2)).toEqual(['tail 1', 'tail 2']);

  const created = await quorateJson<Created>(nodeOf(east), `${reversing} --discard-diverged`);
  expect(created).toMatchObject({ reversed: ['intact'], discarded: stranded });
  await promote(east, 'return');
  expect(await verify(nodeOf(east), 'return')).toMatchObject({ discrepancies: [], partitions: 2, positions: 1 });
  await write(east, ledger, 'east');
  expect(await readCommitted(east.probe, ledger)).toEqual(['copied', 'west', 'east']);
});

test('a deletion is finished although the node that was asked has done no more than record it', async () => {
  const doomed = await east.probe.createTopic('doomed');
  const record = mirrorOf(east.addresses, 'doomed');
  await putMirror(west.etcd!, 'doomed', record);
  await untilCopied(east.probe, west.probe, doomed);
  await putMirror(west.etcd!, 'doomed', { ...record, isHalted: true, isDeleting: true });
  const isGone = async () => (await quorate(nodeOf(west), 'mirror status doomed')).stderr.includes('no mirror');
  await waitFor('the mirror to go', isGone);
  expect((await quorate(nodeOf(west), 'topic describe doomed')).status).toBe(1);
});
