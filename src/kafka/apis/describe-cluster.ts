import { ErrorCode } from '../../../wire/errors.js';
import { DescribeCluster } from '../../../wire/generated/describe-cluster.js';
import { defineApi } from '../api.js';
import { clusterOperations } from '../authorized-operations.js';

const EndpointType = { Brokers: 1, Controllers: 2 } as const;

export const describeCluster = defineApi(DescribeCluster, (request, context) => {
  const { principal, listenerIndex, services } = context;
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
    ...(request.includeClusterAuthorizedOperations && { clusterAuthorizedOperations: clusterOperations(context) }),
  };
});
