import { Writer } from '../../../wire/writer.js';

/** The protocols that a classic consumer joins with. */
export function subscribing(topics: readonly string[], owned: Record<string, readonly number[]> = {}) {
  const writer = new Writer();
  writer.int16(1);
  writer.arrayLength(topics.length, false);
  for (const topic of topics) writer.string(topic, false);
  writer.nullableBytes(null, false);
  writer.arrayLength(Object.keys(owned).length, false);
  for (const [topic, partitions] of Object.entries(owned)) {
    writer.string(topic, false);
    writer.arrayLength(partitions.length, false);
    for (const partition of partitions) writer.int32(partition);
  }
  return { protocols: [{ name: 'range', metadata: Buffer.from(writer.finish()) }] };
}
