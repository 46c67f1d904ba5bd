import { setTimeout } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { duration, MINUTE_MS } from '../config/quantities.js';
import { SettingError } from '../config/setting-error.js';
import type { ListedGroup } from '../service/group-listing.js';
import type { ResetOutcome } from '../service/group-resets.js';
import type { GroupLag, Lag } from '../service/lag.js';
import { path } from './admin-client.js';
import { ID, parsed, parsedList, parsePosition, parseTime } from './arguments.js';
import { counted, sizeText, timeText } from './format.js';
import { type Cell, table } from './output.js';
import { note } from './progress.js';
import { examples, inTenant, remote, tenantCommand, type TenantOptions } from './remote.js';

interface ResetOptions extends TenantOptions {
  readonly topic: string;
  readonly partition?: number[];
  readonly offset?: string;
  readonly time?: string;
  readonly dryRun?: boolean;
}

/** Longer than the 5 s between most clients' commits. */
const SAMPLE_MS = 6000;

const RESET_HELP = `
A missing group is created. HTTP consumers are fenced, and go on from the new
position when they join again. Kafka consumers must be stopped first.
${examples(
  'quorate group reset billing --topic orders --offset earliest --dry-run',
  'quorate group reset billing --topic orders --time "2h ago"',
  'quorate group reset billing --topic orders --partition 3 --offset 1500',
)}`;

export function addGroupCommands(program: Command): void {
  const group = program.command('group').description('list consumer groups, show their lag and reset their offsets');

  remote(tenantCommand(group, 'list', "list a tenant's groups"), async (api, _: [], options: TenantOptions) => {
    const json = await api.call<{ groups: ListedGroup[] }>('GET', inTenant('/v1/groups', options));
    const rows = json.groups.map(({ groupId, state, type, memberCount }) => [groupId, state, type, memberCount]);
    return { json, lines: table([['GROUP', 'STATE', 'TYPE', 'MEMBERS'], ...rows]) };
  });

  remote(
    tenantCommand(group, 'lag <group>', 'show how far a group is behind in each partition').option(
      '--sample <time>',
      'how long to watch a group whose catch-up time is not known yet (default: 6s)',
      parsed(duration(0, 5 * MINUTE_MS), '--sample'),
    ),
    async (api, [groupId]: [string], options: TenantOptions & { sample?: number }) => {
      const look = () => api.call<GroupLag>('GET', inTenant(path`/v1/groups/${groupId}/lag`, options));
      let json = await look();
      const { sample: sampleMs = json.memberCount > 0 ? SAMPLE_MS : 0 } = options;
      if (
        sampleMs > 0 &&
        json.partitions.some((each) => each.committedOffset !== null && each.lag?.catchUpSeconds === null)
      ) {
        note(`Watching for ${timeText(sampleMs / 1000)} to see how fast it catches up`);
        await setTimeout(sampleMs);
        json = await look();
      }
      const { state, memberCount, partitions, total } = json;
      const rows = partitions.map((each) => [
        each.topic,
        each.partition,
        each.committedOffset,
        each.endOffset,
        ...cellsOf(each.lag),
      ]);
      const headings = ['TOPIC', 'PARTITION', 'COMMITTED', 'END', 'LAG', 'BYTES', 'AGE', 'CATCH-UP'];
      const lines = [
        `Group ${groupId} is ${state}, with ${counted(memberCount, 'member')}.`,
        ...table([headings, ...rows, ['(total)', null, null, null, ...cellsOf(total)]]),
        ...(partitions.some(({ committedOffset }) => committedOffset === null)
          ? ['Where nothing is committed yet, all that the partition holds is counted.']
          : []),
        ...(total.missedRecords > 0 ? [`${counted(total.missedRecords, 'record')} expired before it got there.`] : []),
      ];
      return { json, lines };
    },
  );

  remote(
    tenantCommand(group, 'reset <group>', "move a group's position in a topic")
      .requiredOption('--topic <name>', 'the topic')
      .option('--partition <numbers>', 'only these partitions, comma-separated', parsedList(ID, '--partition'))
      .addOption(new Option('--offset <offset>', 'the next offset to read, earliest or latest').conflicts('time'))
      .option('--time <time>', 'the first record from then on: 2026-05-01T12:00Z, "2h ago" or Unix milliseconds')
      .option('--dry-run', 'show the new positions, and change nothing')
      .addHelpText('after', RESET_HELP),
    async (api, [groupId]: [string], options: ResetOptions) => {
      const body = {
        topic: options.topic,
        partitions: options.partition,
        dryRun: options.dryRun,
        ...targetOf(options),
      };
      const json = await api.call<ResetOutcome>(
        'POST',
        inTenant(path`/v1/groups/${groupId}/offsets:reset`, options),
        body,
      );
      const rows = json.offsets.map(({ topic, partition, previousOffset, offset, endOffset }) => [
        topic,
        partition,
        previousOffset,
        offset,
        endOffset - offset,
      ]);
      const fenced =
        json.fencedMembers > 0
          ? ` and ${json.dryRun ? 'fence' : 'fenced'} ${counted(json.fencedMembers, 'HTTP member')}`
          : '';
      const verdict = json.dryRun
        ? `Dry run: this would reset group ${groupId}${fenced}.`
        : `Reset group ${groupId}${fenced}.`;
      return { json, lines: [...table([['TOPIC', 'PARTITION', 'FROM', 'TO', 'LAG'], ...rows]), verdict] };
    },
  );
}

function targetOf({ offset, time }: ResetOptions): object {
  if (time !== undefined) return { timestamp: parseTime(time, Date.now(), '--time') };
  if (offset === undefined) throw new SettingError('give --offset or --time');
  return { offset: parsePosition(offset, '--offset') };
}

function cellsOf(lag: Lag | null): Cell[] {
  if (lag === null) return [null, null, null, null];
  const time = (seconds: number | string | null): Cell => (typeof seconds === 'number' ? timeText(seconds) : seconds);
  return [
    `${lag.isEstimate ? '~' : ''}${lag.records}`,
    sizeText(lag.bytes),
    time(lag.ageSeconds),
    time(lag.catchUpSeconds),
  ];
}
