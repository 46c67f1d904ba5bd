// Drives the copying alone, by writing its records straight to etcd. No check, wait or fence comes between.
import { randomUUID } from 'node:crypto';
import type { Etcd } from '../../scripts/cluster/index.js';
import type { MirrorRecord } from '../../src/control/mirror-records.js';
import { keys, type TopicRecord } from '../../src/control/records.js';
import { tenantKeys } from '../../src/control/tenant-records.js';

const base64 = (text: string) => Buffer.from(text).toString('base64');

async function kv(etcd: Etcd, verb: 'put' | 'range' | 'deleterange', key: string, record?: object) {
  const body = JSON.stringify({ key: base64(`/quorate/${key}`), value: record && base64(JSON.stringify(record)) });
  const reply = await fetch(`${etcd.endpoints[0]}/v3/kv/${verb}`, { method: 'POST', body });
  if (!reply.ok) throw new Error(`etcd answered ${await reply.text()}`);
  return (await reply.json()) as { kvs?: { value: string }[] };
}

export function bootstrapOf(addresses: readonly string[]) {
  return addresses.map((address) => ({ host: address.split(':')[0]!, port: Number(address.split(':')[1]) }));
}

export function mirrorOf(addresses: readonly string[], topics: string, rest: Partial<MirrorRecord> = {}): MirrorRecord {
  return { id: randomUUID(), source: { bootstrap: bootstrapOf(addresses) }, topics, ...rest };
}

/** In tenant `default`. Undefined deletes it. */
export async function putMirror(etcd: Etcd, name: string, record: MirrorRecord | undefined): Promise<void> {
  await kv(etcd, record === undefined ? 'deleterange' : 'put', tenantKeys.mirror('default', name), record);
}

export async function topicRecord(etcd: Etcd, topic: string): Promise<TopicRecord> {
  const { kvs } = await kv(etcd, 'range', keys.topic('default', topic));
  return JSON.parse(Buffer.from(kvs![0]!.value, 'base64').toString()) as TopicRecord;
}

export async function markPromoted(etcd: Etcd, topic: string): Promise<void> {
  const record = await topicRecord(etcd, topic);
  await kv(etcd, 'put', keys.topic('default', topic), { ...record, mirror: { ...record.mirror, isPromoted: true } });
}
