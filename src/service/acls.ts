import { ErrorCode } from '../../wire/errors.js';
import { type AclChange, type AclChangeParts, changeAcls } from '../control/acl-changes.js';
import { UNCONFIRMED } from '../control/compare-and-swap.js';
import { Refusal } from '../control/refusal.js';
import { unknownTenant } from '../control/tenant-writer.js';
import type { ClusterView } from '../control/view.js';
import { nextTurn } from '../platform/clock.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Acl, type AclFilter, matchesFilter } from '../tenancy/acl.js';
import { ACLS_PER_TENANT_MAX, faultOfAcl } from '../tenancy/acl-rules.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { AdminRefusals } from './admin-refusals.js';
import type { Audit } from './audit.js';
import { invalidRequest } from './config-requests.js';

/** Kafka's limit. */
export const CREATIONS_PER_REQUEST_MAX = 10_000;
export const FILTERS_PER_REQUEST_MAX = 1000;
const COMPARISONS_PER_TURN = 20_000;

const TOO_MANY_CREATIONS = new Refusal(
  ErrorCode.PolicyViolation,
  `One request can create at most ${CREATIONS_PER_REQUEST_MAX} ACLs.`,
);
const TOO_MANY_FILTERS = new Refusal(
  ErrorCode.PolicyViolation,
  `One request can have at most ${FILTERS_PER_REQUEST_MAX} filters.`,
);
/** Filters that overlap each list the ACL, so without this a small request could demand a huge reply. */
const TOO_MANY_MATCHES = new Refusal(
  ErrorCode.PolicyViolation,
  `The filters of one request can have at most ${ACLS_PER_TENANT_MAX} matches between them.`,
);

export interface AclServiceParts extends AclChangeParts {
  readonly view: ClusterView;
  readonly access: Access;
  readonly audit: Audit;
  readonly syncView: () => Promise<void>;
  /** As `syncView`, and says whether it could. */
  readonly confirmView: () => Promise<boolean>;
  readonly metrics: Metrics;
}

export interface AclDeletion {
  readonly acl: Acl;
  readonly refusal: Refusal | undefined;
}

/** Lists and changes the caller's tenant's ACLs. An item that a front door could not read comes as its refusal. */
export class AclService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: AclServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  async describe(principal: Principal, filter: AclFilter | Refusal): Promise<Acl[] | Refusal> {
    await this.parts.syncView();
    const denial = this.parts.access.check(principal, 'Describe', 'Cluster');
    return this.counted(principal, denial ?? this.matching(principal, filter));
  }

  /** One answer for each, in order. An ACL that exists already is no error. */
  async create(principal: Principal, creations: readonly (Acl | Refusal)[]): Promise<(Refusal | undefined)[]> {
    const obstacle = creations.length > CREATIONS_PER_REQUEST_MAX ? TOO_MANY_CREATIONS : await this.admit(principal);
    const checked = creations.map((acl) => {
      const fault = acl instanceof Refusal ? undefined : faultOfAcl(acl);
      return obstacle ?? (fault === undefined ? acl : invalidRequest(fault));
    });
    const valid = checked.filter((acl): acl is Acl => !(acl instanceof Refusal));
    const refusals = await this.change(principal, 'add', valid);
    return checked.map((acl) => this.counted(principal, acl instanceof Refusal ? acl : refusals.get(acl)));
  }

  /** For each filter, in order, the ACLs that it matched. */
  async delete(principal: Principal, filters: readonly (AclFilter | Refusal)[]): Promise<(AclDeletion[] | Refusal)[]> {
    const { view, clock } = this.parts;
    const obstacle = filters.length > FILTERS_PER_REQUEST_MAX ? TOO_MANY_FILTERS : await this.admit(principal);
    if (obstacle !== undefined) return filters.map(() => this.counted(principal, obstacle));
    const found: (Acl[] | Refusal)[] = [];
    let [matchCount, comparisonCount] = [0, 0];
    for (const filter of filters) {
      const acls = this.matching(principal, filter);
      if (!(acls instanceof Refusal)) matchCount += acls.length;
      found.push(matchCount > ACLS_PER_TENANT_MAX ? TOO_MANY_MATCHES : acls);
      comparisonCount += view.tenants.get(principal.tenant)?.acls.byId.size ?? 0;
      if (comparisonCount < COMPARISONS_PER_TURN) continue;
      comparisonCount = 0;
      await nextTurn(clock);
    }
    const doomed = new Set(found.flatMap((acls) => (acls instanceof Refusal ? [] : acls)));
    const refusals = await this.change(principal, 'remove', [...doomed]);
    return found.map((acls) =>
      acls instanceof Refusal
        ? this.counted(principal, acls)
        : acls.map((acl) => ({ acl, refusal: this.counted(principal, refusals.get(acl)) })),
    );
  }

  /** An old view could call a change needless that is not, and leave a right in place. */
  private async admit(principal: Principal): Promise<Refusal | undefined> {
    const { access, confirmView } = this.parts;
    const isCurrent = await confirmView();
    return access.check(principal, 'Alter', 'Cluster') ?? (isCurrent ? undefined : UNCONFIRMED);
  }

  private matching({ tenant }: Principal, filter: AclFilter | Refusal): Acl[] | Refusal {
    if (filter instanceof Refusal) return filter;
    const acls = this.parts.view.tenants.get(tenant)?.acls.byId;
    return acls === undefined ? unknownTenant(tenant) : [...acls.values()].filter((acl) => matchesFilter(acl, filter));
  }

  private change(principal: Principal, change: AclChange, acls: Acl[]): Promise<Map<Acl, Refusal>> {
    return changeAcls(this.parts, { tenant: principal.tenant, change, acls }, (made) =>
      this.parts.audit.record(principal, change === 'add' ? 'ACLs created' : 'ACLs deleted', { acls: made }),
    );
  }

  private counted<Outcome>(principal: Principal, outcome: Outcome): Outcome {
    return this.refusals.countIfKnown(this.parts.view, principal, outcome);
  }
}
