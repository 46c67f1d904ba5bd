import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import type { ClusterView, TopicInfo } from '../control/view.js';
import type { Operation } from '../tenancy/acl.js';
import { shown } from '../tenancy/names.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';

export interface PermittedTopicParts {
  readonly access: Access;
  readonly view: ClusterView;
  readonly syncView: () => Promise<void>;
}

/** The right is judged first, so that a refusal does not show which topics exist. */
export async function findPermitted(
  { access, view, syncView }: PermittedTopicParts,
  principal: Principal,
  operation: Operation,
  name: string,
): Promise<TopicInfo | Refusal> {
  const denial = access.check(principal, operation, 'Topic', name);
  if (denial !== undefined) return denial;
  // The caller may have just created it through another node.
  if (view.topic(principal.tenant, name) === undefined) await syncView();
  return (
    view.topic(principal.tenant, name) ??
    new Refusal(ErrorCode.UnknownTopicOrPartition, `There is no topic ${shown(name)}.`)
  );
}
