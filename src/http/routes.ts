import { aclRoutes } from './acl-routes.js';
import { clusterRoutes } from './cluster-routes.js';
import { groupRoutes } from './group-routes.js';
import { mirrorRoutes } from './mirror-routes.js';
import { operationRoutes } from './operation-routes.js';
import { deadLetterRoutes } from './dead-letter-routes.js';
import { deliveryRoutes } from './delivery-routes.js';
import { payloadRoutes } from './payload-routes.js';
import { poolRoutes } from './pool-routes.js';
import { publishRoutes } from './publish-routes.js';
import { quotaRoutes } from './quota-routes.js';
import { readRoutes } from './read-routes.js';
import { retryRoutes } from './retry-routes.js';
import type { Route } from './route.js';
import { routingRoutes } from './routing-routes.js';
import { tenantRoutes } from './tenant-routes.js';
import { topicRoutes } from './topic-routes.js';
import { userRoutes } from './user-routes.js';

/** Drives dispatch, the OpenAPI document and the test of who may call what, so the three cannot disagree. */
export const ROUTES: readonly Route[] = [
  ...topicRoutes,
  ...groupRoutes,
  ...publishRoutes,
  ...deliveryRoutes,
  ...payloadRoutes,
  ...readRoutes,
  ...routingRoutes,
  ...clusterRoutes,
  ...operationRoutes,
  ...tenantRoutes,
  ...userRoutes,
  ...aclRoutes,
  ...poolRoutes,
  ...quotaRoutes,
  ...retryRoutes,
  ...deadLetterRoutes,
  ...mirrorRoutes,
];
