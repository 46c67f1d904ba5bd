import { ErrorCode } from '../../wire/errors.js';
import { ProducerIds, type ProducerIdsParts } from '../control/producer-ids.js';
import { Refusal } from '../control/refusal.js';
import type { ProducerIdentity } from '../coordinator/transactions/records.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { AdminRefusals } from './admin-refusals.js';

const FIRST_BLOCK_TIMEOUT_MS = 2000;

export interface ProducerServiceParts extends ProducerIdsParts {
  readonly access: Access;
  readonly metrics: Metrics;
}

/** What the producer was before, or -1 for both. */
export interface ProducerInit extends ProducerIdentity {
  readonly transactionalId: string | null;
}

/** Gives producers their ids. */
export class ProducerService {
  private readonly ids: ProducerIds;
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: ProducerServiceParts) {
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

  check(principal: Principal, request: ProducerInit): Refusal | undefined {
    return this.refusals.count(principal, checkInit(request));
  }

  /** Undefined while none is reserved. */
  takeId(): number | undefined {
    return this.ids.take();
  }

  /** As in Kafka, an idempotent producer that had an id gets a new one rather than a higher epoch. */
  async init(principal: Principal): Promise<ProducerIdentity | Refusal> {
    const { access } = this.parts;
    const denial = access.allowsSomeWrite(principal)
      ? undefined
      : access.check(principal, 'IdempotentWrite', 'Cluster');
    return this.refusals.count(principal, denial ?? (await this.newIdentity()));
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
  return undefined;
}
