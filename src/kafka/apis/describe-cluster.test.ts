import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { DescribeCluster } from '../../../wire/generated/describe-cluster.js';
import { CLUSTER_ID } from '../../control/testing/metadata-rig.js';
import { describeCluster } from './describe-cluster.js';
import { AdminRig, versionsOf } from './testing/admin-rig.js';

function clientWithNodeZeroDead(version?: number) {
  const rig = new AdminRig();
  rig.deadNodeIds.add(0);
  return rig.node(1).client(DescribeCluster, describeCluster, { version });
}

describe('DescribeCluster', () => {
  it.each(versionsOf(DescribeCluster))(
    'v%i names the cluster, its controller and its live brokers',
    async (version) => {
      expect(await clientWithNodeZeroDead(version)({ includeClusterAuthorizedOperations: true })).toMatchObject({
        errorCode: 0,
        errorMessage: null,
        clusterId: CLUSTER_ID,
        controllerId: 1,
        brokers: [{ brokerId: 1, host: '127.0.0.1', port: 9001, rack: 'b' }, { brokerId: 2 }],
        clusterAuthorizedOperations: 8096,
      });
    },
  );

  it('shows dead brokers as fenced when asked', async () => {
    const { brokers } = await clientWithNodeZeroDead()({ includeFencedBrokers: true });
    expect(brokers.map(({ isFenced }) => isFenced)).toEqual([true, false, false]);
  });

  it.each([
    [2, ErrorCode.MismatchedEndpointType],
    [9, ErrorCode.UnsupportedEndpointType],
  ])('refuses endpoint type %i with error %i', async (endpointType, errorCode) => {
    expect(await clientWithNodeZeroDead()({ endpointType })).toMatchObject({ errorCode, brokers: [] });
  });
});
