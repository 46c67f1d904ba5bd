import { Refusal } from '../../control/refusal.js';
import type { Principal } from '../../tenancy/principal.js';
import type { TenantMeter } from '../../tenancy/quotas/meter.js';
import { type CopyParts, DeadLetterTopics } from './dead-letter-topics.js';
import { type DeadLetterParts, DeadLetterService } from './dead-letters.js';
import { type FailOutcome, type FailRequest, serveFailures } from './failures.js';
import type { GroupCall } from './forwarding.js';
import { KafkaMemberRetries, type Redeliveries, type RedeliveryRequest } from './kafka-members.js';
import { RedriveService } from './redrives.js';
import { RetryUpkeep } from './upkeep.js';

export interface FailureServiceParts extends Omit<DeadLetterParts, 'topics'>, Omit<CopyParts, 'desk'> {
  readonly meterOf: (tenant: string) => Pick<TenantMeter, 'take'>;
  readonly fail: (error: unknown) => void;
}

/** What consumers and operators ask about failed records. Any node answers. */
export class FailureService {
  readonly report: GroupCall<FailRequest, FailOutcome>;
  readonly kafkaMembers: KafkaMemberRetries;
  readonly deadLetters: DeadLetterService;
  readonly redrives: RedriveService;

  constructor(private readonly given: FailureServiceParts) {
    const parts = { ...given, topics: new DeadLetterTopics({ ...given, desk: given.retries.desk }) };
    this.report = serveFailures(parts);
    this.kafkaMembers = new KafkaMemberRetries(parts);
    this.deadLetters = new DeadLetterService(parts);
    this.redrives = new RedriveService(parts, this.deadLetters);
    const upkeep = new RetryUpkeep(parts, this.redrives);
    given.retries.onChange = () => upkeep.wake();
  }

  /** Redeliveries count against the tenant's fetch quota, on the node that sends them. */
  async fetchForKafkaMember(
    principal: Principal,
    groupId: string,
    request: RedeliveryRequest,
  ): Promise<Redeliveries | Refusal> {
    const due = await this.kafkaMembers.fetch(principal, groupId, request);
    if (due instanceof Refusal) return due;
    const base64Length = due.messages.reduce(
      (sum, { key, value }) => sum + (key?.length ?? 0) + (value?.length ?? 0),
      0,
    );
    if (base64Length > 0) this.given.meterOf(principal.tenant).take('fetch.bytes', Math.ceil(base64Length * 0.75));
    return due;
  }
}
