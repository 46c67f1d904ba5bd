import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { AlterConfigs } from '../../../wire/generated/alter-configs.js';
import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import { IncrementalAlterConfigs } from '../../../wire/generated/incremental-alter-configs.js';
import { settingsInForce } from '../../control/dynamic-configs.js';
import { keys } from '../../control/records.js';
import { GROUP_CONFIGS_PER_TENANT_MAX } from '../../service/configs.js';
import { ANONYMOUS } from '../../tenancy/principal.js';
import { alterConfigs, incrementalAlterConfigs } from './alter-configs.js';
import { describeConfigs } from './describe-configs.js';
import { AdminRig, STRANGER } from './testing/admin-rig.js';

const [SET, DELETE, APPEND, SUBTRACT] = [0, 1, 2, 3];
const LIST = 'leader.replication.throttled.replicas';

type Edit = [configOperation: number, name: string, value: string | null];

function resource(resourceType: number, resourceName: string, ...edits: Edit[]) {
  return {
    resourceType,
    resourceName,
    configs: edits.map(([configOperation, name, value]) => ({ configOperation, name, value })),
  };
}

async function setUp() {
  const node = new AdminRig().node(0, { 'log.retention.ms': 4000 });
  await node.create('a', 1, ANONYMOUS, { 'segment.ms': '5000', [LIST]: '0:1' });
  await node.create('theirs', 1, STRANGER);
  const alter = node.client(IncrementalAlterConfigs, incrementalAlterConfigs);
  return { node, alter, stored: () => node.view.topic('default', 'a')?.record.config };
}

describe('altering configs', () => {
  it('sets, deletes, appends and subtracts, unless it only validates', async () => {
    const { alter, stored } = await setUp();
    const resources = [
      resource(2, 'a', [SET, 'retention.ms', '7'], [DELETE, 'segment.ms', null], [APPEND, LIST, '0:1, 0:2']),
    ];

    expect((await alter({ resources, validateOnly: true })).responses).toMatchObject([{ errorCode: 0 }]);
    expect(stored()).toEqual({ 'segment.ms': '5000', [LIST]: '0:1' });
    expect((await alter({ resources })).responses).toMatchObject([{ errorCode: 0, errorMessage: null }]);
    expect(stored()).toEqual({ 'retention.ms': '7', [LIST]: '0:1,0:2' });
    await alter({ resources: [resource(2, 'a', [SUBTRACT, LIST, '0:1,9:9'], [DELETE, 'no.such.key', null])] });
    expect(stored()).toEqual({ 'retention.ms': '7', [LIST]: '0:2' });
  });

  it('edits a list that is not set from the value that it inherits', async () => {
    const { node, alter, stored } = await setUp();
    const POLICY = 'log.cleanup.policy';
    const edit = (...args: Parameters<typeof resource>) => alter({ resources: [resource(...args)] });
    await edit(4, '', [SET, POLICY, 'compact']);
    await edit(2, 'a', [APPEND, 'cleanup.policy', 'compact']);
    expect(stored()?.['cleanup.policy']).toBe('compact');
    await edit(2, 'a', [DELETE, 'cleanup.policy', null]);
    await edit(2, 'a', [SUBTRACT, 'cleanup.policy', 'delete']);
    expect(stored()?.['cleanup.policy']).toBe('compact');
    await edit(4, '0', [APPEND, POLICY, 'compact']);
    expect(node.view.config(keys.brokerConfig(0)).value).toEqual({ [POLICY]: 'compact' });

    await edit(4, '', [DELETE, POLICY, null]);
    await edit(4, '', [APPEND, POLICY, 'delete']);
    expect(node.view.config(keys.clusterConfig).value).toEqual({ [POLICY]: 'delete' });
  });

  it('replaces every config in the older API', async () => {
    const { node, stored } = await setUp();
    await node.client(AlterConfigs, alterConfigs)({ resources: [resource(2, 'a', [SET, 'compression.type', 'lz4'])] });
    expect(stored()).toEqual({ 'compression.type': 'lz4' });
  });

  const { InvalidConfig, InvalidRequest, UnknownTopicOrPartition } = ErrorCode;
  it.each<[number, string, Edit, ErrorCode, string]>([
    [2, 'a', [SET, 'retension.ms', '1'], InvalidConfig, 'Unknown topic config name: retension.ms'],
    [2, 'a', [SET, 'retention.ms', 'soon'], InvalidConfig, 'Invalid value soon for configuration retention.ms'],
    [2, 'a', [APPEND, 'retention.ms', '1'], InvalidConfig, 'its type is not LIST'],
    [2, 'a', [SET, 'retention.ms', null], InvalidRequest, 'Null value'],
    [2, 'a', [4, 'retention.ms', '1'], InvalidRequest, 'Unknown operations type 4'],
    [2, 'a', [SET, 'segment.ms', '1'], InvalidRequest, 'duplicate config keys'],
    [2, 'a', [APPEND, LIST, '*'], InvalidConfig, '* alone'],
    [4, '0', [APPEND, 'log.retention.ms', '1'], InvalidConfig, 'its type is not LIST'],
    [2, 'theirs', [SET, 'retention.ms', '1'], UnknownTopicOrPartition, "The topic 'theirs' does not exist."],
    [4, '1', [SET, 'log.retention.ms', '1'], InvalidRequest, 'expected 0'],
    [4, '', [SET, 'ssl.client.auth', 'required'], InvalidRequest, 'dynamically: [ssl.client.auth]'],
    [4, '', [SET, 'num.io.threads', '0'], InvalidRequest, 'num.io.threads'],
    [4, '', [SET, 'unclean.leader.election.enable', 'true'], InvalidRequest, 'would lose acknowledged records'],
    [4, '0', [SET, 'message.max.bytes', '1GiB'], InvalidRequest, 'memory.budget.bytes'],
    [32, 'g', [SET, 'share.isolation.level', 'x'], InvalidConfig, 'Unknown group config name: share.isolation.level'],
    [32, 'g', [SET, 'consumer.session.timeout.ms', '1'], InvalidConfig, 'from 6000'],
    [32, 'g', [SET, 'consumer.heartbeat.interval.ms', '45000'], InvalidConfig, 'must be greater'],
    [32, '', [SET, 'consumer.session.timeout.ms', '9000'], InvalidRequest, 'Default group'],
    [8, '0', [SET, 'kafka.log', 'DEBUG'], InvalidRequest, 'BrokerLogger'],
  ])('refuses resource %i %j with %j, and changes nothing', async (type, name, edit, errorCode, message) => {
    const { node, alter } = await setUp();
    const { revision } = node.view;
    const { responses } = await alter({ resources: [resource(type, name, [DELETE, 'segment.ms', null], edit)] });
    expect(responses).toMatchObject([{ errorCode, errorMessage: expect.stringContaining(message) }]);
    expect(node.view.revision).toBe(revision);
  });

  it.each([
    ['background.threads', '9'],
    ['sasl.kerberos.min.time.before.relogin', '58000'],
    ['log.flush.interval.messages', '5'],
    ['cleanup.policy', 'delete'],
    ['retention.ms', '1'],
  ])('stores and describes %s on a broker, where it has no effect', async (name, value) => {
    const { node, alter } = await setUp();
    const resources = ['0', ''].map((id) => ({ ...resource(4, id, [SET, name, value]), configurationKeys: [name] }));
    expect((await alter({ resources })).responses).toMatchObject([{ errorCode: 0 }, { errorCode: 0 }]);

    const { results } = await node.client(DescribeConfigs, describeConfigs)({ resources, includeDocumentation: true });
    const documentation = expect.stringContaining('No effect');
    expect(results.map(({ configs }) => configs)).toMatchObject([
      [{ value, configSource: 2, documentation }],
      [{ value, configSource: 3, documentation }],
    ]);
    expect(settingsInForce(node.view, node.settings)).toEqual(node.settings);
  });

  it('refuses each mention of a repeated resource, and no other', async () => {
    const { alter } = await setUp();
    const { responses } = await alter({ resources: [resource(2, 'a'), resource(4, ''), resource(2, 'a')] });
    expect(responses.map(({ errorCode }) => errorCode)).toEqual([InvalidRequest, 0, InvalidRequest]);
  });

  it('ranks the topic, the broker, the cluster, the setting and the default in that order', async () => {
    const { node, alter } = await setUp();
    await alter({
      resources: [
        resource(2, 'a', [SET, 'retention.ms', '1s']),
        resource(4, '0', [SET, 'log.retention.ms', '2s'], [SET, 'leader.replication.throttled.rate', '4096']),
        resource(4, '', [SET, 'log.retention.ms', '3s']),
      ],
    });
    const configurationKeys = ['retention.ms', 'log.retention.ms', 'num.partitions'];
    const resources = [resource(2, 'a'), resource(4, '0'), resource(4, '')].map((each) => ({
      ...each,
      configurationKeys,
    }));
    const { results } = await node.client(DescribeConfigs, describeConfigs)({ resources, includeSynonyms: true });

    expect(results[0]?.configs[0]?.synonyms.map(({ value, source }) => `${source}:${value}`)).toEqual([
      '1:1000',
      '2:2000',
      '3:3000',
      '4:4000',
      '5:86400000',
    ]);
    expect(results[1]?.configs).toMatchObject([
      { name: 'num.partitions', readOnly: true },
      { value: '2000', readOnly: false },
    ]);
    expect(results[2]?.configs).toMatchObject([{ value: '3000', configSource: 3 }]);
    expect(settingsInForce(node.view, node.settings)).toMatchObject({
      'log.retention.ms': 2000,
      'replica.move.bytes.per.second': 4096,
    });
    expect(settingsInForce(node.view, { ...node.settings, 'node.id': 1 })['log.retention.ms']).toBe(3000);
  });
});

it("one tenant's group configs leave room for another's", async () => {
  const node = new AdminRig().node();
  const alter = async (principal: typeof STRANGER, names: string[]) => {
    const configs = [{ name: 'consumer.session.timeout.ms', value: '50000' }];
    const resources = names.map((resourceName) => ({ resourceType: 32, resourceName, configs }));
    const { responses } = await node.client(IncrementalAlterConfigs, incrementalAlterConfigs, { principal })({
      resources,
    });
    return names.filter((_, at) => responses[at]!.errorCode !== ErrorCode.None);
  };
  const names = Array.from({ length: GROUP_CONFIGS_PER_TENANT_MAX }, (_, at) => `g${at}`);
  expect(await alter(STRANGER, [...names, 'surplus'])).toEqual(['surplus']);
  expect(await alter(STRANGER, ['surplus', 'g0'])).toEqual(['surplus']);
  expect(await alter(ANONYMOUS, ['surplus'])).toEqual([]);
});
