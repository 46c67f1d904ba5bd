import { Command, Option } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { formatAddress } from '../config/address.js';
import { SCHEMA, type SettingName } from '../config/schema.js';
import { SettingError } from '../config/settings.js';
import type { GivenValue, GivenValues } from '../config/sources.js';
import { addAclCommands } from './acl.js';
import { collect, splitAssignment } from './arguments.js';
import { addClusterCommands } from './cluster.js';
import { addGroupCommands } from './group.js';
import { addMirrorCommands } from './mirror.js';
import { addPlanCommand } from './plan.js';
import { addDlqCommands } from './dlq.js';
import { addQuotaCommands } from './quota.js';
import { addTenantCommands } from './tenant.js';
import { addTopicCommands } from './topic.js';
import { explainUsageErrors } from './usage-errors.js';
import { addUserCommands } from './user.js';

export interface StartArguments {
  readonly configPath: string | undefined;
  /** By setting name. */
  readonly flags: GivenValues;
}

/** Each of these flags is another way to write `--set SETTING=VALUE`. */
const SETTING_FLAGS: readonly (readonly [usage: string, setting: SettingName, help: string])[] = [
  ['--data-dir <dir>', 'data.dir', `where to store data (default: ${SCHEMA['data.dir'].fallback})`],
  [
    '--listen <address>',
    'listeners',
    `accept Kafka clients on [SCHEME://]HOST:PORT, where SCHEME may be ssl, sasl_ssl or sasl_plaintext; repeatable (default: ${SCHEMA.listeners.fallback.map(formatAddress).join()})`,
  ],
  ['--advertise <address>', 'advertised.listeners', 'what clients are told to connect to; one for each --listen'],
  [
    '--http <address>',
    'http.listener',
    `serve /v1/, /healthz, /readyz and /metrics on HOST:PORT (default: ${formatAddress(SCHEMA['http.listener'].fallback)})`,
  ],
  ['--allow-anonymous', 'allow.anonymous', 'permit clients without authentication on a non-loopback address'],
  ['--cores <count>', 'cores', 'event loops to run, each a node, on consecutive ports (default: 1)'],
  ['--etcd <urls>', 'etcd.endpoints', 'join the cluster whose metadata is in these etcd servers, comma-separated'],
  ['--node-id <id>', 'node.id', 'id of this node in the cluster'],
  ['--zone <name>', 'broker.rack', 'zone of this node'],
  ['--pool <name>', 'node.pool', 'serve only the tenants that are pinned to this pool'],
  ['--peer <address>', 'peer.listener', 'accept the other nodes on HOST:PORT'],
  ['--advertise-peer <address>', 'advertised.peer.listener', 'what the other nodes are told to connect to'],
];

const START_EPILOGUE = `
Flags override QUORATE_* variables (num.partitions is QUORATE_NUM_PARTITIONS),
which override the config file. docs/configuration.md lists every setting.

Examples:
  quorate start --set num.partitions=6 --set log.retention.ms=7d
  quorate start --listen 0.0.0.0:9092 --advertise myhost:9092 --allow-anonymous
  QUORATE_CLUSTER_SECRET=... quorate start --etcd http://10.0.0.9:2379 \\
    --node-id 1 --zone a --peer 10.0.0.1:9192 \\
    --listen 10.0.0.1:9092 --allow-anonymous

Exit status: 0 after a clean stop, 1 after a failure, 2 for a bad flag or setting.`;

/** Usage errors, help and the version end parsing with a CommanderError instead of an exit. */
export function createProgram(start: (startArguments: StartArguments) => Promise<void>): Command {
  const program = new Command('quorate').description(manifest.description).version(manifest.version).exitOverride();

  const command = program
    .command('start')
    .description('run a broker until SIGTERM or SIGINT')
    .option('--config <file>', 'read settings from a YAML file')
    .option('--set <key=value>', 'give any setting; repeatable', collect)
    .addHelpText('after', START_EPILOGUE);

  const options = SETTING_FLAGS.map(([usage, setting, help]) => {
    const option = new Option(usage, help);
    command.addOption(SCHEMA[setting].type.configType === 'list' ? option.argParser(collect) : option);
    return { setting, attribute: option.attributeName() };
  });

  command.action((given: { config?: string; set?: string[] } & GivenValues) => {
    const flags = new Map<string, GivenValue>(given.set?.map((text) => splitAssignment(text, 'num.partitions=6')));
    for (const { setting, attribute } of options) {
      if (given[attribute] === undefined) continue;
      if (flags.has(setting)) throw new SettingError(`${setting} is given both by --set and by its own flag`);
      flags.set(setting, given[attribute]);
    }
    return start({ configPath: given.config, flags: Object.fromEntries(flags) });
  });
  addTopicCommands(program);
  addGroupCommands(program);
  addClusterCommands(program);
  addPlanCommand(program);
  addTenantCommands(program);
  addUserCommands(program);
  addAclCommands(program);
  addQuotaCommands(program);
  addDlqCommands(program);
  addMirrorCommands(program);
  explainUsageErrors(program);
  return program;
}
