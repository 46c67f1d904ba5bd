import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import { byteRate, DAY_MS, duration, HOUR_MS, KiB } from '../config/quantities.js';
import type { CheckReport } from '../mirror/cutover/check.js';
import type { MirrorStatus, MirrorSummary } from '../mirror/cutover/views.js';
import type { Created } from '../mirror/service.js';
import type { VerificationReport } from '../mirror/verify/verification.js';
import { type AdminClient, path } from './admin-client.js';
import { parsed } from './arguments.js';
import { counted, rateText } from './format.js';
import { checkLines, outcomeLines, rangeLines, statusLines, verificationLines } from './mirror-reports.js';
import { sourceOf, type SourceOptions, withSourceFlags } from './mirror-source.js';
import { table } from './output.js';
import { progress } from './progress.js';
import { examples, inTenant, remote, type Report, tenantCommand, type TenantOptions } from './remote.js';

const POLL_MS = 200;
const BAD_NEWS = 3;
const PATTERN_HELP = 'a regular expression for the whole of a name; ".*" is every topic';
const RATE = byteRate(KiB, 2 ** 50);

interface TermOptions extends TenantOptions, SourceOptions {
  readonly topics?: string;
  readonly rate?: number | 'unlimited';
  readonly acls?: boolean;
}

interface PromoteOptions extends TenantOptions {
  readonly force?: boolean;
  readonly cancel?: boolean;
  readonly quiet?: number;
  readonly timeout?: number;
  readonly wait: boolean;
}

function withTerms(command: Command, isRequired: boolean): Command {
  return withSourceFlags(command, isRequired)
    .addOption(new Option('--topics <pattern>', PATTERN_HELP).makeOptionMandatory(isRequired))
    .option('--acls', "copy the source's ACLs too");
}

function withRate(command: Command): Command {
  return command.option('--rate <rate>', 'the most to copy, such as 50MB/s, or unlimited (the default)', (text) =>
    text === 'unlimited' ? text : parsed(RATE, '--rate')(text),
  );
}

async function termsOf(options: TermOptions): Promise<object> {
  const { topics, rate, acls } = options;
  return { source: await sourceOf(options), topics, acls, bytesPerSecond: rate === 'unlimited' ? null : rate };
}

export function addMirrorCommands(program: Command): void {
  const mirror = program
    .command('mirror')
    .description('copy topics from another cluster at the same offsets, and cut over');
  const routeOf = (name: string, options: TenantOptions, rest = '') =>
    inTenant(path`/v1/mirrors/${name}` + rest, options);

  remote(
    withTerms(
      tenantCommand(mirror, 'check', 'list what a mirror would not carry over; exits with 3 for a blocker'),
      true,
    ),
    async (api, _: [], options: TermOptions) => {
      const json = await api.call<CheckReport>('POST', inTenant('/v1/mirrors:check', options), await termsOf(options));
      const isBlocked = json.findings.some(({ severity }) => severity === 'blocker');
      return { json, lines: checkLines(json), exitCode: isBlocked ? BAD_NEWS : 0 };
    },
  );

  remote(
    withRate(
      withTerms(tenantCommand(mirror, 'create <name>', 'start copying topics, their settings and group offsets'), true),
    )
      .option('--reverse', "copy back into the topics that the source's were promoted from")
      .option('--discard-diverged', 'with --reverse: delete those that hold records which the source never got')
      .addHelpText(
        'after',
        examples(
          'quorate mirror create move --from kafka-1:9092 --topics "orders|billing\\..*"',
          'quorate mirror create move --from kafka-1:9093 --topics ".*" --tls \\',
          '  --sasl SCRAM-SHA-512 --username mirror --secret-file password.txt',
        ),
      ),
    async (api, [name]: [string], options: TermOptions & { reverse?: boolean; discardDiverged?: boolean }) => {
      const body = {
        name,
        ...(await termsOf(options)),
        reverse: options.reverse,
        discardDiverged: options.discardDiverged,
      };
      const json = await api.call<Created>('POST', inTenant('/v1/mirrors', options), body);
      const lines = [
        ...(json.discarded.length > 0 ? ['Discarded:', ...rangeLines(json.discarded)] : []),
        `Created mirror ${name}. The pattern matches ${counted(json.matchedTopics, 'topic')} now.`,
      ];
      return { json, lines };
    },
  );

  remote(
    withRate(
      withTerms(tenantCommand(mirror, 'alter <name>', "change a mirror's login, pattern or rate"), false),
    ).option('--no-acls', 'stop copying ACLs, and keep the copies'),
    async (api, [name]: [string], options: TermOptions) => {
      const json = await api.call<MirrorSummary>('PATCH', routeOf(name, options), await termsOf(options));
      return { json, lines: [`Altered mirror ${name}.`] };
    },
  );

  remote(tenantCommand(mirror, 'list', "list a tenant's mirrors"), async (api, _: [], options: TenantOptions) => {
    const json = await api.call<{ mirrors: MirrorSummary[] }>('GET', inTenant('/v1/mirrors', options));
    const rows = json.mirrors.map(({ name, state, from, topics, topicCount, bytesPerSecond: rate }) => {
      return [name, state, from.join(), topics, topicCount, rate === null ? null : rateText(rate)];
    });
    return { json, lines: table([['MIRROR', 'STATE', 'FROM', 'PATTERN', 'TOPICS', 'RATE'], ...rows]) };
  });

  remote(
    tenantCommand(mirror, 'status <name>', 'show progress and what is at risk; exits with 3 for a problem').option(
      '--partitions',
      'one row for each partition',
    ),
    async (api, [name]: [string], options: TenantOptions & { partitions?: boolean }) => {
      const json = await api.call<MirrorStatus>('GET', routeOf(name, options));
      return { json, lines: statusLines(json, options.partitions === true), exitCode: json.healthy ? 0 : BAD_NEWS };
    },
  );

  remote(
    tenantCommand(mirror, 'verify <name>', "compare every record and group's position; exits with 3 unless they agree"),
    async (api, [name]: [string], options: TenantOptions) => {
      const show = progress();
      let json = await api.call<VerificationReport>('POST', routeOf(name, options, '/verifications'));
      while (json.state === 'running') {
        await sleep(POLL_MS);
        json = await api.persist('GET', routeOf(name, options, path`/verifications/${json.id}`), undefined);
        if (json.state === 'running')
          show(`${json.partitionsDone} of ${json.partitions} partitions, ${json.records} records`);
      }
      return { json, lines: verificationLines(json), exitCode: json.state === 'passed' ? 0 : BAD_NEWS };
    },
  );

  remote(
    tenantCommand(mirror, 'promote <name>', 'wait until the copy is complete, then make its topics writable')
      .option('--force', 'for a lost source: do not wait, abort open transactions, and report what is missing')
      .option(
        '--quiet <time>',
        'how long the source must stand still (default: 5s)',
        parsed(duration(100, HOUR_MS), '--quiet'),
      )
      .option(
        '--timeout <time>',
        'cancel the promotion if it still waits then',
        parsed(duration(1, DAY_MS), '--timeout'),
      )
      .addOption(new Option('--no-wait', 'return at once; the promotion goes on').conflicts('timeout'))
      .addOption(new Option('--cancel', "go back to copying, and lift this mirror's fence").conflicts('force')),
    (api, [name]: [string], options: PromoteOptions) =>
      promote(api, name, options, (rest) => routeOf(name, options, rest)),
  );

  remote(
    tenantCommand(mirror, 'delete <name>', 'delete a mirror; promoted topics stay').option(
      '--delete-topics',
      'delete the copies that have not been promoted',
    ),
    async (api, [name]: [string], options: TenantOptions & { deleteTopics?: boolean }) => {
      await api.call('DELETE', routeOf(name, options, options.deleteTopics ? '?deleteTopics=true' : ''));
      return { json: { name, deleted: true }, lines: [`Deleted mirror ${name}.`] };
    },
  );
}

async function promote(
  api: AdminClient,
  name: string,
  { force, cancel, quiet: quietMs, timeout = Infinity, wait }: PromoteOptions,
  routeOf: (rest?: string) => string,
): Promise<Report> {
  const cancelled = `Cancelled the promotion of mirror ${name}.`;
  if (cancel) return { json: await api.call<object>('DELETE', routeOf('/promotion')), lines: [cancelled] };
  const show = progress();
  const deadlineMs = performance.now() + timeout;
  let json = await api.persist<MirrorStatus>('PUT', routeOf('/promotion'), { force, quietMs });
  while (json.state === 'promoting') {
    if (!wait) return { json, lines: [`Mirror ${name} is being promoted.`] };
    const { waitingFor, outcome } = json.promotion!;
    if (outcome === undefined && performance.now() > deadlineMs) {
      // The promotion may have gone through just now, or the source may be away, so that its fence cannot be lifted.
      const failure = await api.call<object>('DELETE', routeOf('/promotion')).catch((error: Error) => error);
      json = await api.persist('GET', routeOf(), undefined);
      if (json.promotion?.outcome !== undefined) continue;
      const result = failure instanceof Error ? `. ${failure.message}` : ', so the promotion is cancelled.';
      throw new Error(`the time is up${result} ${waitingFor.join(' ')}`);
    }
    if (waitingFor.length > 0) show(waitingFor.join(' '));
    await sleep(POLL_MS);
    json = await api.persist('GET', routeOf(), undefined);
  }
  if (json.promotion?.outcome === undefined) throw new Error('somebody else has cancelled the promotion');
  const verdict = `Promoted mirror ${name}. Writable now: ${counted(json.topicCount, 'topic')}.`;
  return { json, lines: [...outcomeLines(json.promotion.outcome), verdict] };
}
