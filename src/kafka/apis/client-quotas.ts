// Kafka's quota entity `user` stands for a tenant. Quotas that Kafka has no key for go by their own names.
import { ErrorCode } from '../../../wire/errors.js';
import { AlterClientQuotas, type AlterClientQuotasRequest } from '../../../wire/generated/alter-client-quotas.js';
import {
  DescribeClientQuotas,
  type DescribeClientQuotasRequest,
} from '../../../wire/generated/describe-client-quotas.js';
import { bare } from '../../config/setting-error.js';
import { Refusal } from '../../control/refusal.js';
import { RESOURCES_PER_REQUEST_MAX, TOO_MANY_RESOURCES } from '../../service/admin-refusals.js';
import { distinct } from '../../service/bulk-requests.js';
import type { QuotaChange } from '../../service/quotas.js';
import { QUOTA_NAMES, QUOTAS, type Quotas } from '../../tenancy/quotas/definitions.js';
import { defineApi } from '../api.js';

const TENANT_ENTITY = 'user';
const ENTITY_TYPES = [TENANT_ENTITY, 'client-id', 'ip'];
const Match = { Name: 0, Default: 1, Any: 2 } as const;
const HOW_TO_NAME = `Quotas belong to tenants: give the entity type ${TENANT_ENTITY} alone, with a tenant's name.`;

type Component = DescribeClientQuotasRequest['components'][number];
type Entry = AlterClientQuotasRequest['entries'][number];

export const describeClientQuotas = defineApi(DescribeClientQuotas, async ({ components, strict }, context) => {
  const listed = await context.services.quotas.list(context.principal);
  const refuse = ({ errorCode, message }: Refusal) => ({ errorCode, errorMessage: message, entries: null });
  if (listed instanceof Refusal) return refuse(listed);
  const refusal = checkFilter(components);
  if (refusal !== undefined) return refuse(refusal);
  const matches = ({ entityType, matchType, match }: Component, tenant: string): boolean =>
    entityType === TENANT_ENTITY && (matchType === Match.Any || match === tenant);
  const entries = listed
    .filter(({ tenant }) => (components.length === 0 ? !strict : components.every((each) => matches(each, tenant))))
    .map(({ tenant, limits }) => ({
      entity: [{ entityType: TENANT_ENTITY, entityName: tenant }],
      values: valuesOf(limits),
    }));
  return { entries };
});

export const alterClientQuotas = defineApi(AlterClientQuotas, async (request, { principal, services }) => {
  const wanted = distinct(request.entries, ({ entity }) => JSON.stringify(entity));
  const entries = [];
  for (const { item, repeated } of wanted) {
    const tenant = item.entity[0]?.entityName ?? '';
    let changes: QuotaChange[] | Refusal = checkEntity(item) ?? changesOf(item);
    if (repeated) changes = invalid('The entity is given twice.');
    if (wanted.length > RESOURCES_PER_REQUEST_MAX) changes = TOO_MANY_RESOURCES;
    let outcome = await services.quotas.alter(principal, tenant, changes, request.validateOnly);
    if (outcome instanceof Refusal && outcome.errorCode === ErrorCode.ResourceNotFound)
      outcome = invalid(`${outcome.message} ${HOW_TO_NAME}`);
    const refusal = outcome instanceof Refusal ? outcome : undefined;
    entries.push({ entity: item.entity, errorCode: refusal?.errorCode, errorMessage: refusal?.message });
  }
  return { entries };
});

function checkFilter(components: readonly Component[]): Refusal | undefined {
  const types = new Set<string>();
  for (const { entityType, matchType, match } of components) {
    if (entityType === '' || types.has(entityType)) return invalid('Each part of a filter needs its own entity type.');
    if (!ENTITY_TYPES.includes(entityType))
      return new Refusal(ErrorCode.UnsupportedVersion, `There is no entity type ${bare(entityType)}.`);
    if (matchType < Match.Name || matchType > Match.Any) return invalid(`There is no match type ${matchType}.`);
    if ((matchType === Match.Name) === (match === null)) return invalid('Match type 0, and no other, takes a name.');
    types.add(entityType);
  }
  return types.has('ip') && types.size > 1 ? invalid('An ip cannot be combined with another entity type.') : undefined;
}

function checkEntity({ entity }: Entry): Refusal | undefined {
  const other = entity.find(({ entityType }) => entityType !== TENANT_ENTITY);
  if (other !== undefined) return invalid(`The entity type ${bare(other.entityType)} has no quotas. ${HOW_TO_NAME}`);
  if (entity[0]?.entityName === null) return invalid(`There are no default quotas. ${HOW_TO_NAME}`);
  return entity.length === 1 ? undefined : invalid(HOW_TO_NAME);
}

function changesOf({ ops }: Entry): QuotaChange[] {
  return ops.map(({ key, value, remove }) => {
    const name = QUOTA_NAMES.find((each) => QUOTAS[each].kafka?.key === key);
    const factor = name === undefined ? 1 : QUOTAS[name].kafka!.factor;
    // A percentage is kept to a tenth. Any other fraction is refused, as in Kafka.
    return [name ?? key, remove ? null : factor === 1 ? value : Math.round(value * factor)];
  });
}

function valuesOf(limits: Quotas): { key: string; value: number }[] {
  return QUOTA_NAMES.flatMap((name) => {
    const { key = name, factor = 1 } = QUOTAS[name].kafka ?? {};
    const limit = limits[name];
    return limit === undefined ? [] : { key, value: limit / factor };
  });
}

function invalid(message: string): Refusal {
  return new Refusal(ErrorCode.InvalidRequest, message);
}
