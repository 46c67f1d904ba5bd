import { isUtf8 } from 'node:buffer';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { quote, SettingError } from '../config/setting-error.js';
import type { Extent, Filter, Page, ShownRecord } from '../service/retries/dead-letters.js';
import type { RedriveReport, RedriveStart } from '../service/retries/redrives.js';
import type { Summary } from '../service/retries/telemetry.js';
import { type AdminClient, path } from './admin-client.js';
import { fields, table } from './output.js';
import { examples, inTenant, remote, type Report, tenantCommand, type TenantOptions } from './remote.js';

const FOLLOW_MS = 200;
/** For so long a redrive is followed through an error that it reports, or a node that does not answer. */
const PATIENCE_MS = 15_000;

interface FilterFlags extends TenantOptions, Omit<Filter, 'offsets'> {
  readonly group?: string;
  readonly offset?: number[];
}

interface RedriveFlags extends FilterFlags {
  readonly dryRun?: boolean;
  readonly shadow?: string;
  readonly rate?: number;
  readonly partitionRate?: number;
  readonly wait: boolean;
  readonly resume?: string;
  readonly pause?: string;
  readonly cancel?: string;
}

type GroupArgument = [string | undefined];

export function addDlqCommands(program: Command): void {
  const dlq = program.command('dlq').description("list, show, redrive and skip a group's dead letters");
  const filtered = (usage: string, description: string): Command =>
    tenantCommand(dlq, usage, description)
      .option('--group <id>', 'the group, in place of the argument')
      .option('--topic <name>', 'only in this topic')
      .option('--partition <n>', 'only in this partition of it', whole('--partition'))
      .option('--key <text>', 'only with this key')
      .option('--error-class <name>', 'only with this class of error')
      .option('--retrying', 'also records that are still being retried');
  const changing = (usage: string, description: string): Command =>
    filtered(usage, description)
      .option('--offset <n>', 'only this record, dead or being retried (repeatable)', (text, earlier?: number[]) => [
        ...(earlier ?? []),
        whole('--offset')(text),
      ])
      .option('--dry-run', 'say what it would reach, and change nothing');

  remote(
    filtered('list [group]', "list a group's dead letters, or count those of every group")
      .option('--limit <n>', 'how many (default: 100, at most 1000)', whole('--limit'))
      .option('--after <cursor>', 'go on where an earlier list ended')
      .option('--redrives', "list the group's redrives instead"),
    list,
  );

  remote(
    tenantCommand(dlq, 'show [group] [topic] [partition] [offset]', 'show a waiting record, its body and its attempts')
      .option('--group <id>', 'in place of the argument')
      .option('--topic <name>', 'in place of the argument')
      .option('--partition <n>', 'in place of the argument')
      .option('--offset <n>', 'in place of the argument')
      .addHelpText('after', examples('quorate dlq show billing orders 0 1042')),
    show,
  );

  const starting = [
    'topic',
    'partition',
    'key',
    'errorClass',
    'retrying',
    'offset',
    'dryRun',
    'shadow',
    'rate',
    'partitionRate',
  ];
  const steering = (name: string, description: string): Option =>
    new Option(`--${name} <id>`, description).conflicts([
      ...starting,
      ...['resume', 'pause', 'cancel'].filter((other) => other !== name),
    ]);
  remote(
    changing('redrive [group]', 'deliver the present dead letters again, to this group alone')
      .option('--shadow <topic>', 'copy them to this topic instead, and leave them as they are')
      .option('--rate <n>', 'most records a second', whole('--rate'))
      .option('--partition-rate <n>', 'most records a second from one partition', whole('--partition-rate'))
      .option('--no-wait', 'return at once. The broker carries a redrive on in any case')
      .addOption(steering('resume', 'let a redrive go on, and follow it'))
      .addOption(steering('pause', 'stop a redrive until it is resumed'))
      .addOption(steering('cancel', 'stop a redrive for good'))
      .addHelpText(
        'after',
        examples(
          'quorate dlq redrive billing --dry-run',
          'quorate dlq redrive billing --error-class TimeoutError --rate 50',
        ),
      ),
    redrive,
  );

  remote(
    changing('skip [group]', 'give dead letters up, and release what waits behind them')
      .option('--all', 'needed unless --offset, --key or --error-class is given')
      .addHelpText('after', examples('quorate dlq skip billing --topic orders --partition 0 --offset 1042')),
    skip,
  );
}

async function list(
  api: AdminClient,
  [given]: GroupArgument,
  flags: FilterFlags & { limit?: number; after?: string; redrives?: boolean },
): Promise<Report> {
  const { limit, after, redrives } = flags;
  const { topic, ...others } = { ...filterOf(flags), limit, after };
  if ((given ?? flags.group ?? redrives) === undefined && Object.values(others).every((value) => value === undefined)) {
    const all = await api.call<{ groups: Summary[] }>('GET', inTenant('/v1/dead-letters', flags));
    const groups = all.groups.filter((each) => (topic ?? each.topic) === each.topic);
    const headings = ['GROUP', 'TOPIC', 'DEAD LETTERS', 'RETRYING', 'WAITING', 'PAUSED KEYS', 'PAUSED PARTITIONS'];
    const rows = groups.map((s) => [
      s.group,
      s.topic,
      s.deadLetters,
      s.retrying,
      s.waiting,
      s.pausedKeys,
      s.pausedPartitions,
    ]);
    return { json: { groups }, lines: rows.length === 0 ? ['No record is waiting.'] : table([headings, ...rows]) };
  }
  const group = routeOf(given, flags);
  if (redrives) {
    const json = await api.call<{ redrives: RedriveReport[] }>('GET', inTenant(`${group}/redrives`, flags));
    const rows = json.redrives.map((r) => [r.id, r.state, r.done, r.total, r.shadow, r.startedAt, r.error]);
    return { json, lines: table([['ID', 'STATE', 'DONE', 'TOTAL', 'SHADOW', 'STARTED', 'ERROR'], ...rows]) };
  }
  const query = Object.entries({ topic, ...others }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${encodeURIComponent(String(value))}`,
  );
  const json = await api.call<Page>('GET', inTenant(`${group}/dead-letters?${query.join('&')}`, flags));
  if (json.total === 0) return { json, lines: ['No dead letters.'] };
  const headings = [
    'TOPIC',
    'PARTITION',
    'OFFSET',
    'KEY',
    'STATUS',
    'ATTEMPTS',
    'ERROR CLASS',
    'OTHERS WAITING',
    'FAILED',
    'ID',
  ];
  const rows = json.deadLetters.map((d) => [
    d.topic,
    d.partition,
    d.offset,
    textOf(d.key),
    d.status,
    d.attempts,
    d.errorClass,
    d.othersWaiting,
    d.failedAt,
    d.id,
  ]);
  const more = json.next === null ? [] : [`${json.total} in all. For the next: --after ${json.next}`];
  return { json, lines: [...table([headings, ...rows]), ...more] };
}

async function show(
  api: AdminClient,
  given: (string | undefined)[],
  flags: TenantOptions & Partial<Record<'group' | 'topic' | 'partition' | 'offset', string>>,
): Promise<Report> {
  const words = given.filter((word) => word !== undefined);
  const [group, topic, partition, offset] = [flags.group, flags.topic, flags.partition, flags.offset].map(
    (flag) => flag ?? words.shift(),
  );
  if (group === undefined || topic === undefined || partition === undefined || offset === undefined || words.length > 0)
    throw new SettingError('name the group, the topic, the partition and the offset, each once');
  const route = path`/v1/groups/${group}/dead-letters/${topic}/${partition}/${offset}`;
  const json = await api.call<ShownRecord>('GET', inTenant(route, flags));
  const lines = fields({
    Id: json.id,
    Record: `${topic}, partition ${partition}, offset ${offset}`,
    Status: json.status,
    Pauses: json.paused === 'none' ? 'nothing' : `its ${json.paused}, with ${json.othersWaiting} more waiting`,
    Attempts: json.attempts,
    'Error class': json.errorClass,
    'First seen': json.firstSeenAt,
    'Next retry': json.retryAt,
    Key: textOf(json.key),
    Value: json.payload ? `${json.payload.sizeBytes} bytes at ${json.payload.url}` : textOf(json.value ?? null),
  });
  const section = (headings: string[], rows: (string | null)[][]): string[] =>
    rows.length === 0 ? [] : ['', ...table([headings, ...rows])];
  lines.push(...section(['HEADER', 'VALUE'], json.headers?.map(({ key, value }) => [key, textOf(value)]) ?? []));
  lines.push(
    ...section(
      ['FAILED', 'CLASS', 'ERROR'],
      json.history.map(({ at, errorClass, error }) => [at, errorClass, error]),
    ),
  );
  return { json, lines };
}

async function redrive(api: AdminClient, [given]: GroupArgument, flags: RedriveFlags): Promise<Report> {
  const group = routeOf(given, flags);
  const { dryRun, shadow, rate, partitionRate, resume, pause, cancel } = flags;
  const routeTo = (id: string): string => inTenant(group + path`/redrives/${id}`, flags);
  const knownId = resume ?? pause ?? cancel;
  const state = resume === undefined ? (pause === undefined ? 'cancelled' : 'paused') : 'running';
  const body = { ...filterOf(flags), dryRun, shadow, rate, partitionRate };
  const started = await (knownId === undefined
    ? api.call<RedriveStart>('POST', inTenant(`${group}/dead-letters:redrive`, flags), body)
    : api.call<RedriveReport>('PATCH', routeTo(knownId), { state }));
  if ('dryRun' in started) return { json: started, lines: [...linesOf(started), `Would redrive ${started.total}.`] };

  let json = started;
  if (flags.wait && json.state === 'running' && process.stderr.isTTY)
    process.stderr.write(`Following redrive ${json.id}. It goes on if this command is stopped.\n`);
  for (
    let soundAtMs = performance.now();
    flags.wait && json.state === 'running' && performance.now() < soundAtMs + PATIENCE_MS;
  ) {
    await sleep(FOLLOW_MS);
    json = await api
      .call<RedriveReport>('GET', routeTo(json.id))
      .catch((error: Error) => ({ ...json, error: error.message }));
    if (json.error === null) soundAtMs = performance.now();
  }
  const lines = [
    `Redrive ${json.id} is ${json.state}: ${json.done} of ${json.total} ${json.shadow ? `copied to ${json.shadow}` : 'released'}.`,
  ];
  if (json.error === null) return { json, lines };
  return {
    json,
    lines: [...lines, `It is held up (${json.error}). Follow it again with --resume ${json.id}.`],
    exitCode: 1,
  };
}

async function skip(
  api: AdminClient,
  [given]: GroupArgument,
  flags: FilterFlags & { dryRun?: boolean; all?: boolean },
): Promise<Report> {
  const { dryRun, all } = flags;
  const route = inTenant(`${routeOf(given, flags)}/dead-letters:skip`, flags);
  if ((all ?? dryRun ?? flags.offset ?? flags.key ?? flags.errorClass) === undefined)
    throw new SettingError('say which with --offset, --key or --error-class, or give --all');
  const json = await api.call<Extent & { skipped: number }>('POST', route, { ...filterOf(flags), dryRun, all });
  const lines = [...linesOf(json), dryRun ? `Would skip ${json.total}.` : `Skipped ${json.skipped}.`];
  // A record that was named and is not there is most likely a slip.
  return { json, lines, exitCode: json.total < new Set(flags.offset).size ? 1 : 0 };
}

function routeOf(given: string | undefined, { group }: FilterFlags): string {
  if ((given === undefined) === (group === undefined)) throw new SettingError('name the group, once');
  return path`/v1/groups/${(given ?? group)!}`;
}

function filterOf({ topic, partition, offset, key, errorClass, retrying }: FilterFlags): Filter {
  return { topic, partition, offsets: offset, key, errorClass, retrying };
}

function linesOf({ partitions }: Extent): string[] {
  const rows = partitions.map((each) => [each.topic, each.partition, each.count, each.firstOffset, each.lastOffset]);
  return rows.length === 0 ? [] : table([['TOPIC', 'PARTITION', 'RECORDS', 'FIRST OFFSET', 'LAST OFFSET'], ...rows]);
}

function textOf(base64: string | null): string | null {
  if (base64 === null) return null;
  const bytes = Buffer.from(base64, 'base64');
  return isUtf8(bytes) ? bytes.toString() : `base64:${base64}`;
}

function whole(flag: string): (text: string) => number {
  return (text) => {
    if (!/^\d{1,15}$/.test(text)) throw new SettingError(`${flag} cannot be ${quote(text)}; allowed: a whole number`);
    return Number(text);
  };
}
