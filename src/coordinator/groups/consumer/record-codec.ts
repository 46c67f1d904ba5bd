// The values of the consumer protocol's records.
import type { Reader } from '../../../../wire/reader.js';
import type { Writer } from '../../../../wire/writer.js';
import type { ConsumerGroupHeader, ConsumerProfile, Grants, Holding, Subscription } from './records.js';

const COMPACT = true;

export function writeConsumerHeader(writer: Writer, header: ConsumerGroupHeader): void {
  writer.int32(header.epoch);
  writer.int32(header.assignmentEpoch);
  writer.int64(header.topicRevision);
  writer.int64(header.changedAtMs);
}

export function readConsumerHeader(reader: Reader): ConsumerGroupHeader {
  return {
    epoch: reader.int32(),
    assignmentEpoch: reader.int32(),
    topicRevision: reader.int64(),
    changedAtMs: reader.int64(),
  };
}

export function writeConsumer(writer: Writer, profile: ConsumerProfile): void {
  const { subscription, classic } = profile;
  writer.nullableString(profile.instanceId, COMPACT);
  writer.nullableString(profile.rackId, COMPACT);
  writer.string(profile.clientId, COMPACT);
  writer.string(profile.clientHost, COMPACT);
  writer.int32(profile.rebalanceTimeoutMs);
  writer.uvarint(subscription.topicNames.length);
  for (const name of subscription.topicNames) writer.string(name, COMPACT);
  writer.string(subscription.pattern, COMPACT);
  writeViewer(writer, subscription.viewer);
  writer.nullableString(profile.assignor, COMPACT);
  writer.boolean(classic !== null);
  if (classic === null) return;
  writer.string(classic.protocolName, COMPACT);
  writer.int32(classic.sessionTimeoutMs);
}

export function readConsumer(reader: Reader): ConsumerProfile {
  return {
    instanceId: reader.nullableString(COMPACT),
    rackId: reader.nullableString(COMPACT),
    clientId: reader.string(COMPACT),
    clientHost: reader.string(COMPACT),
    rebalanceTimeoutMs: reader.int32(),
    subscription: {
      topicNames: Array.from({ length: reader.uvarint() }, () => reader.string(COMPACT)),
      pattern: reader.string(COMPACT),
      viewer: readViewer(reader),
    },
    assignor: reader.nullableString(COMPACT),
    classic: reader.boolean() ? { protocolName: reader.string(COMPACT), sessionTimeoutMs: reader.int32() } : null,
  };
}

function writeViewer(writer: Writer, viewer: Subscription['viewer']): void {
  writer.boolean(viewer !== null);
  if (viewer === null) return;
  writer.string(viewer.user, COMPACT);
  writer.nullableString(viewer.host ?? null, COMPACT);
  writer.boolean(viewer.isTrusted);
}

function readViewer(reader: Reader): Subscription['viewer'] {
  if (!reader.boolean()) return null;
  return {
    user: reader.string(COMPACT),
    host: reader.nullableString(COMPACT) ?? undefined,
    isTrusted: reader.boolean(),
  };
}

export function writeHolding(writer: Writer, holding: Holding): void {
  writer.int32(holding.epoch);
  writer.int32(holding.previousEpoch);
  for (const grants of [holding.assigned, holding.revoking]) {
    writer.uvarint(grants.size);
    for (const [topicId, epochs] of grants) {
      writer.uuid(topicId);
      writer.uvarint(epochs.size);
      for (const [index, epoch] of epochs) {
        writer.uvarint(index);
        writer.uvarint(epoch);
      }
    }
  }
}

export function readHolding(reader: Reader): Holding {
  const readMap = <Key, Value>(readEntry: () => [Key, Value]): Map<Key, Value> =>
    new Map(Array.from({ length: reader.uvarint() }, readEntry));
  const readGrants = (): Grants => readMap(() => [reader.uuid(), readMap(() => [reader.uvarint(), reader.uvarint()])]);
  return { epoch: reader.int32(), previousEpoch: reader.int32(), assigned: readGrants(), revoking: readGrants() };
}
