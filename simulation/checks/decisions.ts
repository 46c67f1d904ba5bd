import { transactionRecordCodec } from '../../src/coordinator/transactions/record-codec.js';
import type { ProducerIdentity } from '../../src/coordinator/transactions/records.js';
import type { DecodedRecord } from '../../wire/record-reader.js';
import type { World } from '../fakes/world.js';

/** An early marker changes an outcome only if the decision is lost and the marker is not, which faults seldom bring about. */
export class Decisions {
  private readonly producerIds = new Set<number>();
  private readonly committed = new Set<string>();
  private readonly unchecked: string[] = [];

  constructor(private readonly world: World) {}

  /** Call with the records of the coordinators' log as they are committed. */
  noteCommitted(records: readonly DecodedRecord[]): void {
    for (const { key, value } of records) {
      const producer = key && transactionRecordCodec.decode({ key, value }).value;
      if (producer === null) continue;
      this.producerIds.add(producer.producerId);
      if (producer.ended?.outcome === 'commit') this.committed.add(nameOf(producer.ended));
    }
  }

  noteCommitMarker(producer: ProducerIdentity): void {
    // A story may write markers for a producer that no coordinator knows.
    if (this.producerIds.has(producer.producerId)) this.unchecked.push(nameOf(producer));
  }

  /** Call once all of a node's logs have been looked at, since one event may commit a decision and write its marker. */
  check(): void {
    while (this.unchecked.length > 0) {
      const name = this.unchecked.pop()!;
      if (!this.committed.has(name)) this.world.violate('markers follow decisions', `${name} has a commit marker`);
    }
  }
}

function nameOf({ producerId, producerEpoch }: ProducerIdentity): string {
  return `producer ${producerId} in epoch ${producerEpoch}`;
}
