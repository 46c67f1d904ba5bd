// The flags that say where a mirror's source is, and how to log in there.
import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { type Command, Option } from 'commander';
import { address, formatAddress } from '../config/address.js';
import { quote, SettingError } from '../config/setting-error.js';
import { oneOf } from '../config/values.js';
import type { Address } from '../platform/network.js';
import { parsed, parsedList } from './arguments.js';
import { readPassword } from './password.js';

/** A token is much longer than a password. */
const SECRET_BYTES_MAX = 16 * 1024;
const MECHANISM = oneOf('PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER');

export interface SourceOptions {
  readonly from?: Address[];
  readonly tls?: boolean;
  readonly tlsCa?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly sasl?: string;
  readonly username?: string;
  readonly tokenUrl?: string;
  readonly scope?: string;
  readonly secretFile?: string;
  readonly secretStdin?: boolean;
}

export function withSourceFlags(command: Command, isRequired: boolean): Command {
  const from = new Option('--from <addresses>', "HOST:PORT of the source's brokers, comma-separated");
  return command
    .addOption(from.argParser(parsedList(address, '--from')).makeOptionMandatory(isRequired))
    .option('--tls', "use TLS, and trust the system's authorities")
    .option('--tls-ca <file>', 'use TLS, and trust the authorities in this PEM file')
    .option('--tls-cert <file>', 'use TLS, and show this certificate')
    .option('--tls-key <file>', "the certificate's key")
    .option('--sasl <mechanism>', 'PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER', parsed(MECHANISM, '--sasl'))
    .option('--username <name>', 'the login, or with --token-url the client id')
    .option('--token-url <url>', 'where to get OAUTHBEARER tokens for the client id and its secret')
    .option('--scope <scope>', 'the scope to ask for there')
    .addOption(
      new Option('--secret-file <file>', 'holds the password, token or client secret').conflicts('secretStdin'),
    )
    .option('--secret-stdin', 'read that from standard input');
}

/** The `source` of a request. Undefined without --from. */
export async function sourceOf(options: SourceOptions): Promise<object | undefined> {
  const { from, tlsCa, tlsCert, tlsKey } = options;
  const usesTls = options.tls === true || (tlsCa ?? tlsCert ?? tlsKey) !== undefined;
  if (from === undefined && (usesTls || options.sasl !== undefined))
    throw new SettingError('give --from too: the address, TLS and the login are replaced together');
  const sasl = await loginOf(options);
  const [ca, cert, key] = await Promise.all(
    [tlsCa, tlsCert, tlsKey].map(async (file) => file && reading(file, readFile(file, 'utf8'))),
  );
  return from && { bootstrap: from.map(formatAddress), tls: usesTls ? { ca, cert, key } : undefined, sasl };
}

async function loginOf(options: SourceOptions): Promise<object | undefined> {
  const { sasl: mechanism, username, tokenUrl, scope, secretFile, secretStdin } = options;
  if (mechanism === undefined) {
    if ((username ?? tokenUrl ?? scope ?? secretFile ?? secretStdin) === undefined) return undefined;
    throw new SettingError('a login needs --sasl');
  }
  const isOauth = mechanism === 'OAUTHBEARER';
  if (!isOauth && (tokenUrl ?? scope) !== undefined) throw new SettingError('--token-url and --scope need OAUTHBEARER');
  if (username === undefined && (!isOauth || tokenUrl !== undefined)) throw new SettingError('give --username');
  if ((secretFile ?? secretStdin) === undefined) throw new SettingError('give --secret-file or --secret-stdin');
  const secret = await (secretFile === undefined
    ? readPassword(process.stdin, SECRET_BYTES_MAX)
    : reading(secretFile, readPassword(createReadStream(secretFile), SECRET_BYTES_MAX)));
  if (secret === '') throw new SettingError('the secret is empty');
  if (!isOauth) return { mechanism, username, password: secret };
  return tokenUrl === undefined
    ? { mechanism, token: secret }
    : { mechanism, tokenUrl, clientId: username, clientSecret: secret, scope };
}

function reading(file: string, content: Promise<string>): Promise<string> {
  return content.catch((error: NodeJS.ErrnoException) => {
    throw error instanceof SettingError ? error : new SettingError(`cannot read ${quote(file)} (${error.code})`);
  });
}
