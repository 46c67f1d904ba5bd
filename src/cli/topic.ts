import type { Command } from 'commander';
import { quote, SettingError } from '../config/setting-error.js';
import type { TopicDetails, TopicSummary } from '../service/topic-admin.js';
import { path } from './admin-client.js';
import { collect, COUNT, parsed, splitAssignment } from './arguments.js';
import { counted } from './format.js';
import { fields, table } from './output.js';
import { examples, inTenant, remote, tenantCommand, type TenantOptions } from './remote.js';
import { addConsumeCommand } from './topic-consume.js';
import { addProduceCommand } from './topic-produce.js';

interface ShapeOptions extends TenantOptions {
  readonly partitions?: number;
  readonly replicas?: number;
  readonly set?: string[];
  readonly unset?: string[];
}

export function addTopicCommands(program: Command): void {
  const group = program
    .command('topic')
    .description('create, list, describe, alter and delete topics, and write or read their records');

  remote(
    withShape(tenantCommand(group, 'create <name>', 'create a topic')).addHelpText(
      'after',
      examples(
        'quorate topic create orders --partitions 12 --set retention.ms=7d',
        'quorate topic create prices --tenant acme --set cleanup.policy=compact',
      ),
    ),
    async (api, [name]: [string], options: ShapeOptions) => {
      const json = await api.call<TopicSummary>('POST', inTenant('/v1/topics', options), {
        name,
        ...wishesOf(options),
      });
      return { json, lines: [`Created topic ${name} with ${shapeOf(json)}.`] };
    },
  );

  remote(tenantCommand(group, 'list', "list a tenant's topics"), async (api, _: [], options: TenantOptions) => {
    const json = await api.call<{ topics: TopicSummary[] }>('GET', inTenant('/v1/topics', options));
    const rows = json.topics.map((each) => [
      each.name,
      each.partitions,
      each.replicas,
      each.leaderless,
      each.underReplicated,
    ]);
    return { json, lines: table([['NAME', 'PARTITIONS', 'REPLICAS', 'LEADERLESS', 'UNDER-REPLICATED'], ...rows]) };
  });

  remote(
    tenantCommand(group, 'describe <name>', "show a topic's configs, and each partition's nodes and offsets").option(
      '--all-configs',
      'also show the configs that it inherits',
    ),
    async (api, [name]: [string], options: TenantOptions & { allConfigs?: boolean }) => {
      const json = await api.call<TopicDetails>('GET', topicPath(name, options));
      const rows = json.partitionStates.map((each) => [
        each.partition,
        each.leader,
        each.epoch,
        each.replicas.join(),
        each.inSync.join(),
        each.startOffset,
        each.endOffset,
      ]);
      const configs = Object.entries({ ...(options.allConfigs && json.effectiveConfig), ...json.config });
      const lines = [
        ...fields({ name, id: json.topicId, partitions: json.partitions, replicas: json.replicas }),
        ...json.fences.map((owner) => `Read-only: fenced by ${owner}`),
        ...(configs.length > 0 ? ['', ...table([['CONFIG', 'VALUE'], ...configs])] : []),
        '',
        ...table([['PARTITION', 'LEADER', 'EPOCH', 'REPLICAS', 'IN-SYNC', 'START', 'END'], ...rows]),
      ];
      return { json, lines };
    },
  );

  remote(
    withShape(tenantCommand(group, 'alter <name>', 'add partitions or replicas, or change configs'))
      .option('--unset <key>', 'return a config to its default; repeatable', collect)
      .addHelpText(
        'after',
        examples(
          'quorate topic alter orders --set retention.bytes=50GiB --unset retention.ms',
          'quorate topic alter orders --partitions 24',
        ),
      ),
    async (api, [name]: [string], options: ShapeOptions) => {
      if ((options.partitions ?? options.replicas ?? options.set ?? options.unset) === undefined)
        throw new SettingError('give --partitions, --replicas, --set or --unset');
      const json = await api.call<TopicSummary>('PATCH', topicPath(name, options), wishesOf(options));
      return { json, lines: [`Altered topic ${name}. It has ${shapeOf(json)}.`] };
    },
  );

  remote(
    tenantCommand(group, 'delete <name>', 'delete a topic and its records, for good'),
    async (api, [name]: [string], options: TenantOptions) => {
      await api.call('DELETE', topicPath(name, options));
      return { json: { name, deleted: true }, lines: [`Deleted topic ${name}.`] };
    },
  );

  addProduceCommand(group);
  addConsumeCommand(group);
}

function withShape(command: Command): Command {
  return command
    .option('--partitions <count>', 'how many partitions it has in all', parsed(COUNT, '--partitions'))
    .option('--replicas <count>', 'how many copies each partition has', parsed(COUNT, '--replicas'))
    .option('--set <key=value>', 'give a topic config, such as retention.ms=24h; repeatable', collect);
}

function wishesOf({ partitions, replicas, set = [], unset = [] }: ShapeOptions): object {
  const entries = [
    ...set.map((text) => splitAssignment(text, 'retention.ms=24h')),
    ...unset.map((name) => [name, null] as const),
  ];
  const repeated = entries.find(([name], at) => entries.findIndex(([other]) => other === name) < at);
  if (repeated !== undefined) throw new SettingError(`${quote(repeated[0])} is given twice`);
  return { partitions, replicas, config: Object.fromEntries<string | null>(entries) };
}

function topicPath(name: string, options: TenantOptions): string {
  return inTenant(path`/v1/topics/${name}`, options);
}

function shapeOf({ partitions, replicas }: TopicSummary): string {
  return `${counted(partitions, 'partition')} of ${counted(replicas, 'replica')}`;
}
