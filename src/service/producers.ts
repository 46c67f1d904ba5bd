import { ErrorCode } from '../../wire/errors.js';
import { ProducerIds, type ProducerIdsParts } from '../control/producer-ids.js';
import { Refusal } from '../control/refusal.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import { AdminRefusals } from './admin-refusals.js';

const FIRST_BLOCK_TIMEOUT_MS = 2000;

export interface ProducerServiceParts extends ProducerIdsParts {
  readonly metrics: Metrics;
}

export interface ProducerIdentity {
  readonly producerId: number;
  readonly producerEpoch: number;
}

/** What the producer was before, or -1 for both. */
export interface ProducerInit extends ProducerIdentity {
  readonly transactionalId: string | null;
}

/** Gives idempotent producers their ids. */
export class ProducerService {
  private readonly ids: ProducerIds;
  private readonly refusals: AdminRefusals;

  constructor(parts: ProducerServiceParts) {
    this.ids = new ProducerIds(parts);
    this.refusals = new AdminRefusals(parts.metrics);
  }

  /** Starts reserving ids. The store must be watched by now. */
  start(): void {
    this.ids.start();
  }

  close(): void {
    this.ids.close();
  }

  /** As in Kafka, a producer that had an id gets a new one rather than a higher epoch. */
  async init(principal: Principal, request: ProducerInit): Promise<ProducerIdentity | Refusal> {
    return this.refusals.count(principal, checkInit(request) ?? (await this.newIdentity()));
  }

  private async newIdentity(): Promise<ProducerIdentity | Refusal> {
    const producerId = await this.ids.next(FIRST_BLOCK_TIMEOUT_MS);
    if (producerId !== undefined) return { producerId, producerEpoch: 0 };
    return new Refusal(
      ErrorCode.CoordinatorLoadInProgress,
      'No producer ids could be reserved in the metadata store yet.',
    );
  }
}

function checkInit({ transactionalId, producerId, producerEpoch }: ProducerInit): Refusal | undefined {
  if ((producerId === -1) !== (producerEpoch === -1)) {
    return new Refusal(ErrorCode.InvalidRequest, 'Give both the previous producer id and its epoch, or neither.');
  }
  if (transactionalId === '') return new Refusal(ErrorCode.InvalidRequest, 'A transactional id cannot be empty.');
  if (transactionalId === null) return undefined;
  // Every client gives up on this code at once. librdkafka would retry UNSUPPORTED_VERSION until its timeout.
  return new Refusal(ErrorCode.TransactionalIdAuthorizationFailed, 'Transactions are not supported.');
}
