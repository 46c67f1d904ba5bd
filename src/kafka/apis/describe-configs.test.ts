import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import { RESOURCES_PER_REQUEST_MAX } from '../../service/admin-refusals.js';
import { ANONYMOUS } from '../../tenancy/principal.js';
import { describeConfigs } from './describe-configs.js';
import { AdminRig, STRANGER, versionsOf } from './testing/admin-rig.js';

function resource(resourceType: number, resourceName: string, configurationKeys: string[] | null = null) {
  return { resourceType, resourceName, configurationKeys };
}

describe('DescribeConfigs', () => {
  it.each(versionsOf(DescribeConfigs))('v%i gives the keys asked for, with their sources', async (version) => {
    const node = new AdminRig().node(0, { 'log.retention.ms': 7000 });
    await node.create('a', 1, ANONYMOUS, { 'retention.ms': '5000' });
    const resources = [resource(2, 'a', ['retention.ms', 'no.such.key'])];
    const { results } = await node.client(DescribeConfigs, describeConfigs, { version })({
      resources,
      includeSynonyms: true,
    });
    const synonyms = [
      { value: '5000', source: 1 },
      { name: 'log.retention.ms', value: '7000', source: 4 },
      { source: 5 },
    ];
    const config = { name: 'retention.ms', value: '5000', configSource: 1, configType: version >= 3 ? 5 : 0, synonyms };
    expect(results).toMatchObject([{ errorCode: 0, errorMessage: null, resourceName: 'a', configs: [config] }]);
  });

  it('describes this broker in full for null or no keys, without its secrets', async () => {
    const node = new AdminRig().node(1, { 'cluster.secret': 'a-secret-that-must-not-leak' });
    const resources = [resource(4, '1'), resource(4, '1', []), resource(4, '')];
    const { results } = await node.client(
      DescribeConfigs,
      describeConfigs,
    )({ resources, includeSynonyms: true, includeDocumentation: true });
    expect(results[0]?.configs.find(({ name }) => name === 'default.replication.factor')).toMatchObject({
      value: '3',
      documentation: expect.any(String),
    });
    expect(results[1]).toEqual(results[0]);
    expect(results[2]).toMatchObject({ errorCode: 0, configs: [] });
    expect(JSON.stringify(results)).not.toContain('must-not-leak');
  });

  it("refuses another tenant's topic, a bad name, another broker and other resources", async () => {
    const node = new AdminRig().node();
    await node.create('theirs', 1, STRANGER);
    const resources = [resource(2, 'theirs'), resource(2, 'a b'), resource(4, '1'), resource(8, '0')];
    const { results } = await node.client(DescribeConfigs, describeConfigs)({ resources });
    expect(results.map(({ errorCode }) => errorCode)).toEqual([
      ErrorCode.UnknownTopicOrPartition,
      ErrorCode.InvalidTopicException,
      ErrorCode.InvalidRequest,
      ErrorCode.InvalidRequest,
    ]);
  });

  it('refuses a request with too many resources', async () => {
    const resources = Array.from({ length: RESOURCES_PER_REQUEST_MAX + 1 }, () => resource(4, '0'));
    const { results } = await new AdminRig().node().client(DescribeConfigs, describeConfigs)({ resources });
    expect(new Set(results.map(({ errorCode }) => errorCode))).toEqual(new Set([ErrorCode.PolicyViolation]));
  });
});
