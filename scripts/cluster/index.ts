// Real processes on loopback, for the tests, the benchmark and `npm run cluster`.
export { Child, type Exit, spawnTethered } from './child.js';
export { type Cluster, type ClusterOptions, startCluster } from './cluster.js';
export { type Etcd, type EtcdOptions, startEtcd } from './etcd.js';
export { type BrokerNode, cliPath, type NodeOptions, prepareNode, startNode } from './node.js';
export { freePort, LOOPBACK } from './ports.js';
export { makeScratchDir, removeDir } from './scratch.js';
export { waitFor } from './wait.js';
