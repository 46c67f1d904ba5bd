// Three brokers of either system, on which each user is a tenant, or the nearest that Kafka has.
import { succeeded, Probe } from '../../compat-tests/support/probe.js';
import { first } from '../../compat-tests/support/values.js';
import { startKafka } from '../../scripts/cluster/kafka.js';
import { AlterClientQuotas } from '../../wire/generated/alter-client-quotas.js';
import { operate } from '../operator.js';
import { type Context, PROMPT_DELETION, startQuorateCluster } from '../systems.js';
import { PASSWORD } from './site.js';

const NODE_COUNT = 3;
/** For the cluster. Kafka's are for each broker, and it has none that is like the last two for a user. */
const QUOTAS = {
  'produce.bytes': 30e6,
  'fetch.bytes': 30e6,
  'request.time': 150,
  connections: 100,
  'producer.ids': 10_000,
};

export interface Host {
  readonly name: 'quorate' | 'kafka';
  /** Of the SASL listeners, by node id. */
  readonly addresses: readonly string[];
  readonly pids: readonly number[];
  limit(user: string): Promise<void>;
  stop(): Promise<void>;
}

export async function startQuorateHost(context: Context, users: readonly string[]): Promise<Host> {
  const { cluster, system } = await startQuorateCluster(context, {}, ['sasl_plaintext']);
  const node = first(cluster.nodes);
  for (const name of users) {
    await operate(node, 'POST', 'tenants', { name });
    await operate(node, 'POST', `tenants/${name}/users`, { name, password: PASSWORD, bare: true });
  }
  return {
    name: 'quorate',
    addresses: cluster.nodes.map((each) => each.addressOf('sasl_plaintext')),
    pids: system.brokerPids,
    limit: (user) => operate(node, 'PATCH', `tenants/${user}/quotas`, QUOTAS),
    stop: () => system.stop(),
  };
}

export async function startKafkaHost(users: readonly string[]): Promise<Host> {
  const passwords = users.map((user) => `user_${user}="${PASSWORD}"`).join(' ');
  const cluster = await startKafka({
    nodeCount: NODE_COUNT,
    moreListeners: ['sasl_plaintext'],
    overrides: {
      ...PROMPT_DELETION,
      'default.replication.factor': '3',
      'min.insync.replicas': '2',
      'sasl.enabled.mechanisms': 'PLAIN',
      'listener.name.sasl_plaintext.plain.sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required ${passwords};`,
    },
  });
  const ops = Object.entries({
    producer_byte_rate: QUOTAS['produce.bytes'],
    consumer_byte_rate: QUOTAS['fetch.bytes'],
    request_percentage: QUOTAS['request.time'] / 10,
  }).map(([key, total]) => ({ key, value: total / NODE_COUNT, remove: false }));
  return {
    name: 'kafka',
    addresses: cluster.addressesOf('sasl_plaintext'),
    pids: cluster.nodes.map(({ pid }) => pid),
    async limit(user) {
      const probe = new Probe(cluster.addresses);
      const entries = [{ entity: [{ entityType: 'user', entityName: user }], ops }];
      succeeded(first((await (await probe.anyClient()).send(AlterClientQuotas, 1, { entries })).entries));
      probe.close();
    },
    stop: () => cluster.stop(),
  };
}
