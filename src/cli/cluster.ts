import type { Command } from 'commander';
import { duration, integer } from '../config/quantities.js';
import type { ClusterStatus } from '../service/cluster-admin.js';
import type { Rates, Survey } from '../service/connection-survey.js';
import { parsed } from './arguments.js';
import { addMetadataCommands } from './cluster-metadata.js';
import { addMoveCommands } from './cluster-moves.js';
import { rateText } from './format.js';
import { type Cell, fields, table } from './output.js';
import { note } from './progress.js';
import { examples, remote } from './remote.js';

const EXIT_UNHEALTHY = 3;
const RATE_HEADINGS = ['REQUESTS/S', 'IN', 'OUT'];

export function addClusterCommands(program: Command): void {
  const group = program
    .command('cluster')
    .description('look at, drain, rebalance, grow, back up and restore a cluster');

  remote(
    group
      .command('status')
      .description(`show the nodes and the partitions' health; exits with ${EXIT_UNHEALTHY} if unhealthy`),
    async (api) => {
      const json = await api.call<ClusterStatus>('GET', '/v1/cluster');
      const { total, leaderless, underReplicated, moving, fewerThanThreeReplicas } = json.partitions;
      const rows = json.nodes.map((node) => [
        node.nodeId,
        node.zone,
        node.pool,
        `${node.live ? 'live' : 'down'}${node.draining ? ', draining' : node.live && !node.acceptsReplicas ? ', disk low' : ''}`,
        node.replicas,
        node.leaders,
        node.arriving,
        node.departing,
        node.listeners.join(),
      ]);
      const summary = fields({
        cluster: json.clusterId,
        healthy: json.healthy,
        metadata: `${json.store}${json.reachesStore ? '' : ', which does not answer'}`,
        controller: json.controllerId,
        partitions: `${total}, of which ${leaderless} leaderless, ${underReplicated} under-replicated, ${moving} moving`,
        ...(json.store === 'etcd' && fewerThanThreeReplicas > 0 && { 'below 3 replicas': fewerThanThreeReplicas }),
      });
      const headings = ['NODE', 'ZONE', 'POOL', 'STATE', 'REPLICAS', 'LEADERS', 'ARRIVING', 'DEPARTING', 'ADDRESS'];
      return {
        json,
        lines: [...summary, '', ...table([headings, ...rows])],
        exitCode: json.healthy ? 0 : EXIT_UNHEALTHY,
      };
    },
  );

  remote(
    group
      .command('connections')
      .description("measure every node's Kafka and HTTP connections, by tenant and by rate")
      .option('--tenant <name>', "only this tenant's")
      .option('--limit <count>', 'how many of the busiest to list', parsed(integer(0, 1000), '--limit'), 20)
      .option('--sample <time>', 'how long to measure (default: 1s)', parsed(duration(100, 30_000), '--sample'))
      .addHelpText('after', examples('quorate cluster connections --tenant acme --sample 10s --limit 100')),
    async (api, _: [], { tenant, limit, sample = 1000 }: { tenant?: string; limit: number; sample?: number }) => {
      const query = new URLSearchParams({
        limit: String(limit),
        sampleMs: String(sample),
        ...(tenant !== undefined && { of: tenant }),
      });
      const json = await api.call<Survey & { silentNodeIds: number[] }>(
        'GET',
        `/v1/cluster/connections?${query.toString()}`,
      );
      if (json.silentNodeIds.length > 0)
        note(`Node ${json.silentNodeIds.join(', ')} did not answer, and is not counted.`);
      const tenants = json.tenants.map((each) => [each.tenant, each.connections, ...cellsOf(each)]);
      const connections = json.connections.map((each) => [
        each.tenant,
        each.user,
        each.nodeId,
        each.host,
        ...cellsOf(each),
        each.clientId,
      ]);
      const lines = [
        ...table([['TENANT', 'CONNECTIONS', ...RATE_HEADINGS], ...tenants]),
        '',
        ...table([['TENANT', 'USER', 'NODE', 'HOST', ...RATE_HEADINGS, 'CLIENT'], ...connections]),
      ];
      return { json, lines };
    },
  );

  addMoveCommands(group);
  addMetadataCommands(group);
}

function cellsOf({ requestsPerSecond, bytesInPerSecond, bytesOutPerSecond }: Rates): Cell[] {
  return [requestsPerSecond, rateText(bytesInPerSecond), rateText(bytesOutPerSecond)];
}
