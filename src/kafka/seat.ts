import type { Clock } from '../platform/clock.js';
import type { Link } from '../platform/network.js';
import type { Services } from '../service/services.js';
import type { Principal } from '../tenancy/principal.js';
import type { Contender } from '../tenancy/scheduling/lanes.js';
import { COSTS_MS, type Share } from '../tenancy/scheduling/share.js';
import { QuotaGate } from './quota-gate.js';
import { laneOf } from './request-kinds.js';

/** A connection as one of its tenant's: when its next request may be handled, and what the tenant is charged for it. */
export class Seat implements Contender {
  /** That of the strangers until the tenant is known. */
  share: Share | undefined;
  /** Set once the tenant is known. */
  gate: QuotaGate | undefined;
  /** The scheduler has admitted the next request, which keeps that while it waits for a quota. */
  private hasTurn = false;
  private hasPaidForLogin = false;
  private isClosed = false;
  /** Its part of the share's `replyBytes`. */
  private unreadBytes = 0;

  constructor(
    private readonly link: Link,
    private readonly clock: Clock,
  ) {}

  get hasJoined(): boolean {
    return this.gate !== undefined;
  }

  get remoteHost(): string {
    return this.link.remoteHost;
  }

  /** Undefined for a tenant without quotas. */
  get quotas(): QuotaGate | undefined {
    return this.gate?.meter.isLimited === true ? this.gate : undefined;
  }

  /** Counts the connection for its tenant, or says why it is one too many. */
  join({ scheduler, quotas }: Services, principal: Principal): string | undefined {
    this.share?.withdraw(this);
    this.share = scheduler.shareOf(principal.tenant);
    if (!this.hasPaidForLogin) this.share.charge(COSTS_MS.connection);
    const meter = quotas.meterOf(principal);
    const refusal = meter.checkRoom('connections');
    if (refusal === undefined) this.gate = new QuotaGate(meter, this.link, this.clock);
    return refusal;
  }

  /** A login is answered in its tenant's turn, or a storm of connections that send nothing more would never be slowed. */
  payForLogin({ scheduler }: Services, { tenant }: Principal): Promise<void> {
    const share = scheduler.shareOf(tenant);
    this.hasPaidForLogin = true;
    return share.run('plain', () => share.charge(COSTS_MS.connection));
  }

  /** Asks the scheduler, and then the quotas. After false, the link is resumed when it is time to ask again. */
  admits({ scheduler }: Services, apiKey: number, buffer: Buffer, start: number, end: number): boolean {
    const { quotas } = this;
    this.share ??= scheduler.shareOf('');
    this.hasTurn ||= this.share.admits(this, laneOf(apiKey, end - start));
    if (!this.hasTurn || quotas?.admits(apiKey, buffer, start, end) === false) return false;
    this.hasTurn = false;
    return true;
  }

  granted(): void {
    this.link.resume();
  }

  countUnread(): void {
    if (this.gate === undefined) return;
    const unreadBytes = this.isClosed ? 0 : this.link.backlogBytes;
    this.share!.replyBytes += unreadBytes - this.unreadBytes;
    this.unreadBytes = unreadBytes;
  }

  close(): void {
    this.isClosed = true;
    this.countUnread();
    this.gate?.close();
    this.share?.withdraw(this);
  }
}
