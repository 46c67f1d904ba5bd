import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { type AskingParts, askLeaders } from './ask-leaders.js';
import type { GroupRouter } from './group-router.js';

const TIMEOUT_MS = 10_000;

const INCOMPLETE = new Refusal(
  ErrorCode.CoordinatorNotAvailable,
  'Some coordinators cannot be reached, so the list would be incomplete. Try again.',
);

export interface GroupListingParts extends AskingParts {
  readonly access: Access;
  readonly router: GroupRouter;
  readonly calls: PeerCalls;
}

export interface ListedGroup {
  readonly groupId: string;
  readonly state: string;
  readonly type: 'classic' | 'consumer';
  readonly memberCount: number;
}

interface Query {
  readonly tenant: string;
  readonly index: number;
}

/** Lists a tenant's groups on every coordinator, which Kafka leaves to the client. */
export class GroupListing {
  private readonly askCoordinator: Procedure<Query, ListedGroup[] | null>;

  constructor(private readonly parts: GroupListingParts) {
    this.askCoordinator = parts.calls.define('listGroups', ({ tenant, index }: Query) =>
      parts.router.runtime.read<ListedGroup[] | null>(
        index,
        ({ groups }) =>
          groups.list(tenant).map(({ groupId, groupState: state, groupType: type }) => {
            return { groupId, state, type, memberCount: groups.standing({ tenant, groupId })!.memberCount };
          }),
        () => null,
      ),
    );
  }

  /** Sorted, without those that the caller may not describe. */
  async list(principal: Principal): Promise<ListedGroup[] | Refusal> {
    const { access, router } = this.parts;
    const { tenant } = principal;
    const partitions = router.partitions();
    const listings = await askLeaders(this.parts, partitions, TIMEOUT_MS, async (nodeId, indexes) => {
      const answers: (ListedGroup[] | null)[] = [];
      // One at a time, which keeps each message between nodes small.
      for (const index of indexes)
        answers.push((await this.askCoordinator(nodeId, { tenant, index }, TIMEOUT_MS)) ?? null);
      return answers;
    });
    if (listings.size < partitions.length) return router.counted(tenant, INCOMPLETE);
    return [...listings.values()]
      .flat()
      .filter(({ groupId }) => access.checkEither(principal, 'Describe', 'Describe', 'Group', groupId) === undefined)
      .sort((a, b) => (a.groupId < b.groupId ? -1 : 1));
  }
}
