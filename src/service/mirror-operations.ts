import type { SourceAccess } from '../control/mirror-records.js';
import type { Refusal } from '../control/refusal.js';
import type { Principal } from '../tenancy/principal.js';

export interface MirrorTerms {
  readonly source: SourceAccess;
  readonly topics: string;
  /** Null for no limit. */
  readonly bytesPerSecond?: number | null | undefined;
  readonly acls?: boolean | undefined;
}

export type MirrorChange = { readonly [Name in keyof MirrorTerms]?: MirrorTerms[Name] | undefined };

export interface MirrorCreation extends MirrorTerms {
  readonly name: string;
  /** Turns the topics that the source's were promoted from into their copies. */
  readonly reverse: boolean;
  readonly discardDiverged: boolean;
}

type Outcome = Promise<object | Refusal>;

/** What operators do with mirrors. src/mirror implements it, and has the shapes of the answers. */
export interface MirrorOperations {
  check(principal: Principal, terms: MirrorTerms): Outcome;
  create(principal: Principal, creation: MirrorCreation): Outcome;
  alter(principal: Principal, name: string, change: MirrorChange): Outcome;
  list(principal: Principal): Outcome;
  status(principal: Principal, name: string): Outcome;
  startVerification(principal: Principal, name: string): Outcome;
  verification(principal: Principal, name: string, id: string): Outcome;
  promote(principal: Principal, name: string, options: { force: boolean; quietMs: number }): Outcome;
  cancelPromotion(principal: Principal, name: string): Outcome;
  delete(principal: Principal, name: string, deletesTopics: boolean): Promise<Refusal | undefined>;
}
