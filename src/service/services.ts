import type { Access } from './access.js';
import type { AclService } from './acls.js';
import type { ClusterService } from './cluster.js';
import type { ConfigService } from './configs.js';
import type { FetchService } from './fetch.js';
import type { GroupService } from './groups.js';
import type { LogDirService } from './log-dirs.js';
import type { MoveService } from './moves.js';
import type { NodeService } from './nodes.js';
import type { OffsetService } from './offsets.js';
import type { PoolService } from './pools.js';
import type { ProduceService } from './produce.js';
import type { ProducerService } from './producers.js';
import type { QuotaService } from './quotas.js';
import type { RecordDeletionService } from './record-deletion.js';
import type { ScramCredentialService } from './scram-credentials.js';
import type { TenantService } from './tenants.js';
import type { TopicService } from './topics.js';
import type { TransactionAdminService } from './transaction-admin.js';
import type { TransactionOffsetService } from './transaction-offsets.js';
import type { TransactionService } from './transactions.js';
import type { UserService } from './users.js';

/** Every operation of the broker. Each front door calls these, so the rules and the counting exist once. */
export interface Services {
  readonly access: Access;
  readonly acls: AclService;
  readonly cluster: ClusterService;
  readonly topics: TopicService;
  readonly configs: ConfigService;
  readonly logDirs: LogDirService;
  readonly recordDeletion: RecordDeletionService;
  readonly moves: MoveService;
  readonly nodes: NodeService;
  readonly pools: PoolService;
  readonly tenants: TenantService;
  readonly users: UserService;
  readonly scramCredentials: ScramCredentialService;
  readonly producers: ProducerService;
  readonly quotas: QuotaService;
  readonly produce: ProduceService;
  readonly fetch: FetchService;
  readonly offsets: OffsetService;
  readonly groups: GroupService;
  readonly transactions: TransactionService;
  readonly transactionOffsets: TransactionOffsetService;
  readonly transactionAdmin: TransactionAdminService;
}
