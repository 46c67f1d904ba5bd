import { pino } from 'pino';
import { defaultSettings, type Settings } from '../../config/settings.js';
import { Refusal } from '../../control/refusal.js';
import { TenantWriter } from '../../control/tenant-writer.js';
import { MetadataRig } from '../../control/testing/metadata-rig.js';
import { TopicCatalog } from '../../control/topics.js';
import { PeerCalls } from '../../replication/calls.js';
import { Metrics } from '../../telemetry/metrics.js';
import { Access } from '../access.js';
import { AclService } from '../acls.js';
import { Audit } from '../audit.js';
import { ScramCredentialService } from '../scram-credentials.js';
import { TenantRemover } from '../tenant-remover.js';
import { TenantService } from '../tenants.js';
import { UserService } from '../users.js';

/** The administration of tenants on one of a rig's nodes, without coordinators. */
export function tenantNode(rig = new MetadataRig(), overrides: Partial<Settings> = {}) {
  const logged: string[] = [];
  const logger = pino({ base: null, timestamp: false }, { write: (line: string) => logged.push(line) });
  const base = { ...rig.connect(), nodeId: 0, settings: defaultSettings(overrides), metrics: new Metrics(), logger };
  const parts = {
    ...base,
    access: new Access(base),
    audit: new Audit(logger),
    tenantWriter: new TenantWriter(base),
    catalog: new TopicCatalog(base),
    calls: new PeerCalls({ ...base, processId: 1, processOf: () => undefined, send() {}, fail() {} }),
  };
  return {
    ...parts,
    rig,
    logged,
    tenants: new TenantService(parts),
    acls: new AclService({
      ...parts,
      confirmView: () =>
        base.store.sync().then(
          () => true,
          () => false,
        ),
    }),
    users: new UserService(parts),
    scram: new ScramCredentialService(parts),
    remover: new TenantRemover({ ...parts, erasers: new Map() }),
  };
}

export function accepted<Value>(outcome: Value | Refusal): Value {
  if (outcome instanceof Refusal) throw new Error(outcome.message);
  return outcome;
}
