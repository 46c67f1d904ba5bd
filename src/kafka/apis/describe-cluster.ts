import { ErrorCode } from '../../../wire/errors.js';
import { DescribeCluster } from '../../../wire/generated/describe-cluster.js';
import { defineApi } from '../api.js';
import { CLUSTER_OPERATIONS } from '../authorized-operations.js';

const EndpointType = { Brokers: 1, Controllers: 2 } as const;

export const describeCluster = defineApi(DescribeCluster, (request, { principal, listenerIndex, services }) => {
  const { endpointType } = request;
  if (endpointType !== EndpointType.Brokers) {
    return {
      errorCode:
        endpointType === EndpointType.Controllers
          ? ErrorCode.MismatchedEndpointType
          : ErrorCode.UnsupportedEndpointType,
      errorMessage: `Only brokers can be described, not endpoints of type ${endpointType}.`,
    };
  }
  const { clusterId, controllerId, nodes } = services.cluster.describe(principal, listenerIndex);
  return {
    errorMessage: null,
    clusterId,
    controllerId,
    brokers: nodes
      .filter(({ live }) => live || request.includeFencedBrokers)
      .map(({ nodeId, host, port, zone, live }) => ({ brokerId: nodeId, host, port, rack: zone, isFenced: !live })),
    ...(request.includeClusterAuthorizedOperations && { clusterAuthorizedOperations: CLUSTER_OPERATIONS }),
  };
});
