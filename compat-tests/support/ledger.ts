import { expect } from 'vitest';
import { checkConsumer, checkLog, type Sighting } from './checkers/history.js';
import type { Probe } from './probe.js';

const ANOMALIES_SHOWN = 10;

interface PlacedValue {
  value: Buffer | null;
  partition: number;
  offset: number;
}

/** Hands out values that name themselves, and remembers which were acknowledged, and where. */
export class Ledger {
  readonly topic: string;
  acknowledgedBytes = 0;
  readonly acknowledged: Sighting[] = [];
  readonly #acknowledgedCounts = new Map<string, number>();
  readonly #nextSequences = new Map<string, number>();

  constructor(topic: string) {
    this.topic = topic;
  }

  nextValue(writer: string, sizeBytes = 64): Buffer {
    const sequence = this.#nextSequences.get(writer) ?? 0;
    this.#nextSequences.set(writer, sequence + 1);
    return valueOf(writer, sequence, sizeBytes);
  }

  acknowledge(value: Buffer, partition: number, offset: number): void {
    const sighting = identify({ value, partition, offset });
    this.acknowledged.push(sighting);
    this.#acknowledgedCounts.set(sighting.writer, this.acknowledgedCount(sighting.writer) + 1);
    this.acknowledgedBytes += value.length;
  }

  acknowledgedCount(writer: string): number {
    return this.#acknowledgedCounts.get(writer) ?? 0;
  }
}

/** Reads the whole topic, and fails if anything is lost, doubled, reordered or damaged. Resolves to what it read. */
export async function expectIntact(ledger: Ledger, probe: Probe): Promise<Sighting[]> {
  const acknowledged = [...ledger.acknowledged];
  const stored = (await probe.readTopic(ledger.topic)).map(identify);
  expect(acknowledged.length, 'acknowledged records').toBeGreaterThan(0);
  expect(checkLog(acknowledged, stored).slice(0, ANOMALIES_SHOWN)).toEqual([]);
  return stored;
}

export function expectConsumedAll(consumed: readonly PlacedValue[], stored: readonly Sighting[]): void {
  expect(checkConsumer(consumed.map(identify), stored).slice(0, ANOMALIES_SHOWN)).toEqual([]);
}

/** The label repeats to the end, so a block from any other record shows. */
function valueOf(writer: string, sequence: number, sizeBytes: number): Buffer {
  return Buffer.alloc(sizeBytes, `${writer}:${sequence}:${sizeBytes};`);
}

function identify({ value, partition, offset }: PlacedValue): Sighting {
  const [, writer = '', sequence, sizeBytes] =
    /^([\w-]+):(\d+):(\d+);/.exec(value?.toString('latin1', 0, 64) ?? '') ?? [];
  if (writer === '' || !value?.equals(valueOf(writer, Number(sequence), Number(sizeBytes)))) {
    throw new Error(`the record at offset ${offset} of partition ${partition} is damaged`);
  }
  return { writer, sequence: Number(sequence), partition, offset };
}
