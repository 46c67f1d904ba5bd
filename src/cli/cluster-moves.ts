// The commands that move replicas. The cluster does the work, and they follow it.
import { setTimeout } from 'node:timers/promises';
import type { Command } from 'commander';
import { duration, INT_MAX, integer } from '../config/quantities.js';
import { parseValue } from '../config/values.js';
import type { ClusterStatus, PlannedMove, RebalanceRound } from '../service/cluster-admin.js';
import type { NodeStatus } from '../service/nodes.js';
import type { AdminClient } from './admin-client.js';
import { ID, parsed } from './arguments.js';
import { counted } from './format.js';
import { table } from './output.js';
import { POLL_MS, progress } from './progress.js';
import { examples, remote } from './remote.js';

/** A node that has just started, or a majority that is being elected, makes a drain look stuck for a moment. */
const STUCK_POLLS_MAX = 20;

const REPLICATE_HELP = `
This is the last step of growing a single node, whose topics all have one
replica. So it also raises topics that were created with fewer on purpose.
To raise one topic, use "quorate topic alter NAME --replicas 3".`;

interface WaitOptions {
  /** False after --no-wait. */
  readonly wait: boolean;
  readonly timeout?: number;
  readonly dryRun?: boolean;
}

export function addMoveCommands(group: Command): void {
  remote(
    waiting(group.command('drain <node>').description('move every replica off a node, and place none on it'))
      .option('--cancel', 'let it take replicas again')
      .addHelpText('after', examples('quorate cluster drain 4', 'quorate cluster drain 4 --cancel')),
    async (api, [id]: [string], options: WaitOptions & { cancel?: boolean }) => {
      const nodeId = parseValue(ID, id, 'the node');
      await api.call(options.cancel ? 'DELETE' : 'PUT', `/v1/cluster/nodes/${nodeId}/drain`);
      const waits = options.wait && !options.cancel;
      if (waits) await follow(options, emptying(api, nodeId));
      const state = options.cancel
        ? 'takes replicas again'
        : waits
          ? 'is empty, and can be stopped'
          : 'is being drained';
      return { json: await statusOf(api, nodeId), lines: [`Node ${nodeId} ${state}.`] };
    },
  );

  remote(
    group.command('forget <node>').description('remove a node that is drained and stopped'),
    async (api, [id]: [string]) => {
      const nodeId = parseValue(ID, id, 'the node');
      await api.call('DELETE', `/v1/cluster/nodes/${nodeId}`);
      return { json: { nodeId, forgotten: true }, lines: [`Forgot node ${nodeId}.`] };
    },
  );

  remote(
    waiting(group.command('rebalance').description('even out replicas and leaders now, even if balancing is off'))
      .option('--dry-run', 'list the first moves, and make none')
      .addHelpText('after', examples('quorate cluster rebalance --dry-run', 'quorate cluster rebalance --timeout 1h')),
    async (api, _: [], options: WaitOptions) => {
      const { dryRun = false } = options;
      const moves: PlannedMove[] = [];
      const step = async (): Promise<string | undefined> => {
        const round = await api.call<RebalanceRound>('POST', '/v1/cluster/rebalance', { dryRun });
        moves.push(...round.moves);
        const running = round.moves.length + round.moving;
        if (running + round.leadersToReturn === 0) return undefined;
        return `${counted(moves.length, 'move')} started, ${running} running, ${counted(round.leadersToReturn, 'leader')} to return`;
      };
      const waits = options.wait && !dryRun;
      await (waits ? follow(options, step) : step());
      const rows = moves.map((each) => [
        each.tenant,
        each.topic,
        each.partition,
        each.from.join(),
        each.to.join(),
        each.reason,
      ]);
      const list = rows.length === 0 ? [] : table([['TENANT', 'TOPIC', 'PARTITION', 'FROM', 'TO', 'REASON'], ...rows]);
      const verb = dryRun ? 'Dry run: this would start' : waits ? 'Balanced after' : 'Started';
      return { json: { dryRun, moves }, lines: [...list, `${verb} ${counted(moves.length, 'move')}.`] };
    },
  );

  remote(
    waiting(
      group.command('replicate').description('add replicas to every partition that has too few, internal ones too'),
    )
      .option('--replicas <count>', 'how many each should have', parsed(integer(1, 255), '--replicas'), 3)
      .option('--dry-run', 'count the partitions, and change nothing')
      .addHelpText('after', REPLICATE_HELP),
    async (api, _: [], options: WaitOptions & { replicas: number }) => {
      const { replicas, dryRun = false } = options;
      const { partitions } = await api.call<{ partitions: number }>('POST', '/v1/cluster/replicate', {
        replicas,
        dryRun,
      });
      const waits = options.wait && !dryRun;
      if (waits) {
        await follow(options, async () => {
          const { moving } = (await api.call<ClusterStatus>('GET', '/v1/cluster')).partitions;
          return moving === 0 ? undefined : `${counted(moving, 'partition')} still being copied`;
        });
      }
      const verb = dryRun ? 'Dry run: this would raise' : waits ? 'Raised' : 'Raising';
      return {
        json: { dryRun, partitions, replicas },
        lines: [`${verb} ${counted(partitions, 'partition')} to ${counted(replicas, 'replica')}.`],
      };
    },
  );
}

function waiting(command: Command): Command {
  return command
    .option('--no-wait', 'return once the work has begun')
    .option(
      '--timeout <time>',
      'stop waiting after this long, and exit with 1',
      parsed(duration(1, INT_MAX), '--timeout'),
    );
}

/** `look` says what is left to do, or gives undefined when nothing is. */
async function follow({ timeout = Infinity }: WaitOptions, look: () => Promise<string | undefined>): Promise<void> {
  const deadlineMs = performance.now() + timeout;
  const show = progress();
  for (let left = await look(); left !== undefined; left = await look()) {
    if (performance.now() >= deadlineMs)
      throw new Error(`gave up waiting, but the moves that have begun go on: ${left}`);
    show(left);
    await setTimeout(POLL_MS);
  }
}

function emptying(api: AdminClient, nodeId: number): () => Promise<string | undefined> {
  let stuckPolls = 0;
  return async () => {
    const { replicas, leaders, departing, stuck, draining } = await statusOf(api, nodeId);
    if (replicas === 0) return undefined;
    if (!draining) throw new Error(`the drain of node ${nodeId} has been cancelled`);
    stuckPolls = stuck.noTarget + stuck.noQuorum >= replicas ? stuckPolls + 1 : 0;
    const causes = [
      ...(stuck.noTarget > 0 ? [`no other node can take ${stuck.noTarget} (add one to its zone)`] : []),
      ...(stuck.noQuorum > 0 ? [`${stuck.noQuorum} have no live majority to copy from`] : []),
    ];
    const left = [
      `${counted(replicas, 'replica')} left on node ${nodeId}, ${leaders} leading, ${departing} moving`,
      ...causes,
    ].join('; ');
    if (stuckPolls >= STUCK_POLLS_MAX)
      throw new Error(`the drain is stuck, and stays in force until --cancel: ${left}`);
    return left;
  };
}

async function statusOf(api: AdminClient, nodeId: number): Promise<NodeStatus> {
  const { nodes } = await api.call<{ nodes: NodeStatus[] }>('GET', '/v1/cluster/nodes');
  const node = nodes.find((each) => each.nodeId === nodeId);
  if (node === undefined) throw new Error(`node ${nodeId} has been forgotten`);
  return node;
}
