// The commands that copy a cluster's metadata. What they need is loaded late, so that no other command pays for it.
import type { Command } from 'commander';
import { duration, INT_MAX, MINUTE_MS } from '../config/quantities.js';
import type { RestorePlan } from '../control/restore/restore-plan.js';
import type { Snapshot } from '../control/restore/snapshot.js';
import { systemClock } from '../platform/clock.js';
import { systemRandom } from '../platform/random.js';
import { AdminClient, type ClientOptions } from './admin-client.js';
import { collect, ID, parsed, parsedList } from './arguments.js';
import { counted } from './format.js';
import { note, progress } from './progress.js';
import { examples, local, withClientFlags } from './remote.js';
import type { EtcdOptions } from './with-etcd.js';

const NAMES_SHOWN_MAX = 20;

const FINDINGS: Readonly<Record<keyof RestorePlan['findings'], string>> = {
  topicsCreatedSince: 'Topics newer than the backup, which were kept',
  topicsDeletedSince: 'Topics deleted since the backup, which stay deleted',
  topicsWithoutName: 'Records of topics that no node could name',
  tenantsWithoutUsers: 'Tenants newer than the backup, whose users, ACLs and quotas must be made again',
  mirrorsWithoutLogin: 'Mirrors newer than the backup, which need their login again if the source asks for one',
  partitionsWithoutMajority: 'Partitions that stay offline until their nodes return or an unclean election is held',
};

const GROW_HELP = `
Stop the node first. Its records, offsets, tenants and users all stay.
${examples(
  'quorate cluster grow --data-dir ./data --etcd http://10.0.0.9:2379',
  'quorate start --etcd http://10.0.0.9:2379 --node-id 0 --zone a --peer ...',
  '(start a node in each of two more zones)',
  'quorate cluster replicate',
)}`;

const RESTORE_HELP = `
Run this, and then start every node. Each reports what it holds, and goes on
once the restore has ended. No records are deleted.
${examples('quorate cluster restore metadata.json --etcd http://10.0.0.9:2379', 'quorate cluster restore metadata.json --config quorate.yaml --without 2')}`;

interface RestoreFlags extends EtcdOptions {
  readonly replace?: boolean;
  readonly without?: number[];
  readonly timeout?: number;
}

export function addMetadataCommands(group: Command): void {
  local(
    withEtcdFlags(withClientFlags(group.command('backup <file>')), 'read these etcd servers in place of a node')
      .description("save the cluster's metadata, with the hashes of passwords and mirrors' logins; no records")
      .addHelpText('after', examples('quorate cluster backup metadata.json')),
    async ([file]: [string], options: ClientOptions & EtcdOptions) => {
      const { clusterId, revision, entries } = await (options.etcd === undefined
        ? askNode(options)
        : readEtcd(options));
      await (await import('./backup-file.js')).writeBackup(file, { clusterId, revision, entries });
      const lines = [`Saved ${counted(entries.length, 'record')} of cluster ${clusterId} to ${file}.`];
      return { json: { file, clusterId, revision, records: entries.length }, lines };
    },
  );

  local(
    withEtcdFlags(group.command('restore <file>'), 'the etcd servers to fill')
      .description('fill etcd from a backup and from what the nodes hold')
      .option('--config <file>', "read etcd's settings from a node's YAML file")
      .option('--replace', 'overwrite an etcd that still holds this cluster, which stops its nodes')
      .option('--without <nodes>', 'do not wait for these nodes, which are gone for good', parsedList(ID, '--without'))
      .option(
        '--timeout <time>',
        'how long to wait for the nodes (default: 30m)',
        parsed(duration(1, INT_MAX), '--timeout'),
      )
      .addHelpText('after', RESTORE_HELP),
    async ([file]: [string], options: RestoreFlags) => {
      const backup = await (await import('./backup-file.js')).readBackup(file);
      const [{ withEtcd }, { restore }] = await Promise.all([
        import('./with-etcd.js'),
        import('../control/restore/restore.js'),
      ]);
      const { replace: replaces = false, without: lostNodeIds = [], timeout: timeoutMs = 30 * MINUTE_MS } = options;
      const how = {
        replaces,
        lostNodeIds,
        timeoutMs,
        clock: systemClock,
        random: systemRandom,
        onProgress: progress(),
      };
      const outcome = await withEtcd(options, (filler) => restore(filler, backup, how));
      const findings = Object.entries(FINDINGS).flatMap(([kind, heading]) => {
        const names = outcome[kind as keyof typeof FINDINGS];
        const more = names.length > NAMES_SHOWN_MAX ? ` and ${names.length - NAMES_SHOWN_MAX} more` : '';
        return names.length === 0 ? [] : `${heading}: ${names.slice(0, NAMES_SHOWN_MAX).join(', ')}${more}`;
      });
      const lines = [
        `Restored cluster ${backup.clusterId}, with reports from node ${outcome.nodeIds.join(', ')}.`,
        'Users, passwords, ACLs and quotas are as in the backup. Repeat any later change to them.',
        ...findings,
      ];
      return { json: { clusterId: backup.clusterId, ...outcome }, lines };
    },
  );

  local(
    withEtcdFlags(group.command('grow'), 'the etcd servers of the new cluster')
      .description('make a stopped single node the first node of a cluster')
      .option('--data-dir <dir>', "the node's data directory")
      .option('--config <file>', "read that and etcd's settings from a YAML file")
      .addHelpText('after', GROW_HELP),
    async (_: [], options: EtcdOptions) => {
      const [{ withEtcd }, { growIntoCluster }] = await Promise.all([
        import('./with-etcd.js'),
        import('../cores/grow.js'),
      ]);
      const json = await withEtcd(options, (filler, settings, teardown) =>
        growIntoCluster(settings, filler, teardown, progress()),
      );
      const cores = json.cores > 1 ? ` --cores ${json.cores}` : '';
      const lines = [
        ...(json.objects > 0
          ? [`Copied ${counted(json.objects, 'object')}. Give every node that object.store.url.`]
          : []),
        `Copied ${counted(json.records, 'record')} of cluster ${json.clusterId} to etcd. Next:`,
        `  1. Start this node with --etcd, --zone, --peer and --node-id ${json.nodeId}${cores}.`,
        '  2. Start a node with an empty directory in each of two more zones.',
        '  3. Run "quorate cluster replicate". Until then there is one copy of everything.',
      ];
      return { json, lines };
    },
  );
}

function withEtcdFlags(command: Command, purpose: string): Command {
  return command
    .option('--etcd <urls>', `${purpose}, comma-separated`)
    .option('--set <key=value>', 'give a setting, such as etcd.prefix; repeatable', collect);
}

async function askNode(options: ClientOptions): Promise<Snapshot> {
  const api = await AdminClient.open(options);
  const snapshot = await api.call<Snapshot & { isCurrent: boolean }>('GET', '/v1/cluster/backup');
  if (!snapshot.isCurrent) note('The node cannot reach etcd, so this is what it last saw there.');
  return snapshot;
}

async function readEtcd(options: EtcdOptions): Promise<Snapshot> {
  const { withEtcd } = await import('./with-etcd.js');
  return withEtcd(options, async (filler) => {
    await filler.sync();
    return filler.snapshot();
  });
}
