// What holds for a change to a user, whichever way it comes.
import type { Refusal } from '../control/refusal.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';

/** Kafka's bounds for SCRAM. */
export const ITERATIONS = { min: 4096, max: 16_384 } as const;

/** Whoever could set the password of one of `super.users` would be an operator, so only operators can. */
export function checkUserChange(access: Access, caller: Principal, target: Principal): Refusal | undefined {
  return target.tenant !== caller.tenant || access.isOperator(target)
    ? access.checkOperator(caller, 'Alter')
    : access.check(caller, 'Alter', 'Cluster');
}
