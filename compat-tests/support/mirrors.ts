// Drives mirrors as an operator does.
import { expect } from 'vitest';
import { type BrokerNode, waitFor } from '../../scripts/cluster/index.js';
import type { MirrorStatus } from '../../src/mirror/cutover/views.js';
import type { VerificationReport } from '../../src/mirror/verify/verification.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { quorate } from './cli.js';
import { asAdmin, call } from './http.js';
import { type Probe, succeeded } from './probe.js';
import type { TopicPartition } from './requests.js';
import { first } from './values.js';

export async function untilStatus(
  node: BrokerNode,
  name: string,
  holds: (status: MirrorStatus) => boolean,
  tenant = 'default',
): Promise<MirrorStatus> {
  const headers = await asAdmin(node);
  const look = async () => {
    const { body } = await call<MirrorStatus>(node, `GET mirrors/${name}?tenant=${tenant}`, undefined, { headers });
    if (!holds(body)) throw new Error(JSON.stringify(body));
    return body;
  };
  return waitFor(`mirror ${name}: ${String(holds)}`, look, 60_000, 100);
}

export function waitsFor(reason: string): (status: MirrorStatus) => boolean {
  return ({ promotion }) => promotion?.waitingFor.some((each) => each.includes(reason)) === true;
}

/** Also checks that the exit status tells the result. */
export async function verify(node: BrokerNode, name: string): Promise<VerificationReport> {
  const { status, stdout, stderr } = await quorate(node, `mirror verify ${name} --json`);
  expect([0, 3], stderr).toContain(status);
  const report = JSON.parse(stdout) as VerificationReport;
  expect(status).toBe(report.discrepancies.length === 0 ? 0 : 3);
  return report;
}

export async function setOffset(probe: Probe, groupId: string, of: TopicPartition, committedOffset: number) {
  const topics = [{ name: of.topic, partitions: [{ partitionIndex: of.partition, committedOffset }] }];
  await waitFor(`a commit of ${groupId}`, async () => {
    const reply = await (await probe.coordinator(groupId)).client.send(OffsetCommit, 8, { groupId, topics });
    return succeeded(first(first(reply.topics).partitions));
  });
}

export async function untilOffset(probe: Probe, groupId: string, of: TopicPartition, offset: number): Promise<void> {
  await waitFor(`${groupId} to be at ${offset}`, async () => (await probe.committedOffset(groupId, of)) === offset);
}
