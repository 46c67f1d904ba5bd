import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatAddress, isWildcard } from '../config/address.js';
import { readConfigFile } from '../config/file.js';
import { quote, SettingError } from '../config/setting-error.js';
import { defaultSettings, givenSettings, type Settings } from '../config/settings.js';
import { parseValue, token } from '../config/values.js';
import { readAdminToken, TOKEN_FILE } from '../http/admin-token.js';

const TIMEOUT_MS = 60_000;

export interface ClientOptions {
  readonly url?: string;
  readonly dataDir?: string;
  /** A node's config file. */
  readonly config?: string;
}

/** The broker answered, and said no. */
export class RefusedError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Encodes what is put into a path: path`/v1/tenants/${name}`. */
export function path(texts: TemplateStringsArray, ...values: readonly string[]): string {
  // Each of these would lead to another route.
  const misleading = values.find((value) => /^\.{0,2}$/.test(value));
  if (misleading !== undefined) throw new SettingError(`${quote(misleading)} cannot be a name`);
  return String.raw({ raw: texts }, ...values.map((value) => encodeURIComponent(value)));
}

/** Calls a node's /v1/ routes with the admin token. */
export class AdminClient {
  private constructor(
    private readonly baseUrl: string,
    private readonly adminToken: string,
    private readonly tokenSource: string,
  ) {}

  /** Finds the address and the token as a node with the same flags, variables and file would. */
  static async open({ url, dataDir, config }: ClientOptions): Promise<AdminClient> {
    // Only these, so that a slip in one of the node's other variables does not stop a command.
    const { QUORATE_HTTP_LISTENER, QUORATE_HTTP_SSL_ENABLE } = process.env;
    const environment = url === undefined ? { QUORATE_HTTP_LISTENER, QUORATE_HTTP_SSL_ENABLE } : {};
    const settings = defaultSettings(
      givenSettings({ environment, file: config === undefined ? undefined : await readConfigFile(config) }),
    );
    const baseUrl = parseBaseUrl(url ?? urlOf(settings));
    const variable = process.env['QUORATE_ADMIN_TOKEN'];
    if (variable)
      return new AdminClient(baseUrl, parseValue(token, variable, 'QUORATE_ADMIN_TOKEN'), 'QUORATE_ADMIN_TOKEN');
    if (settings['admin.token'] !== undefined) return new AdminClient(baseUrl, settings['admin.token'], config!);
    const directory = dataDir ?? (process.env['QUORATE_DATA_DIR'] || settings['data.dir']);
    const file = join(directory, TOKEN_FILE);
    const stored = await readAdminToken(directory);
    if (stored === undefined)
      throw new SettingError(
        `there is no ${file}; give the broker's --data-dir or --config, or set QUORATE_ADMIN_TOKEN`,
      );
    return new AdminClient(baseUrl, stored, file);
  }

  /** Resolves to the answer's JSON, or to undefined if it has no content. */
  async call<Answer = undefined>(method: string, route: string, body?: unknown): Promise<Answer> {
    const { status, text } = await this.send(method, route, body);
    if (status === 204) return undefined as Answer;
    const answer = parseObject(text);
    if (status < 300 && answer !== undefined) return answer as Answer;
    const detail = answer?.['detail'];
    if (typeof detail !== 'string')
      throw new Error(`${this.baseUrl} answered with status ${status}, and not as a broker does; check --url`);
    // Every release answers an unknown route with a list of its own.
    if (status === 404 && detail.startsWith('Try /v1/'))
      throw new Error(`${this.baseUrl} does not know this command; it runs an older release, or --url is wrong`);
    if (status === 400) throw new SettingError(detail);
    throw new RefusedError(status, status === 401 ? `the broker refused the token in ${this.tokenSource}` : detail);
  }

  /** For a call that is safe to repeat: it is sent again while the broker asks for that. */
  async persist<Answer>(method: string, route: string, body: unknown): Promise<Answer> {
    for (let pauseMs = 100, deadlineMs = performance.now() + TIMEOUT_MS; ; pauseMs = Math.min(2 * pauseMs, 2000)) {
      try {
        return await this.call<Answer>(method, route, body);
      } catch (error) {
        const mayPass = error instanceof RefusedError && (error.status === 429 || error.status === 503);
        if (!mayPass || performance.now() > deadlineMs) throw error;
        await sleep(pauseMs);
      }
    }
  }

  private async send(method: string, route: string, body: unknown): Promise<{ status: number; text: string }> {
    try {
      const response = await fetch(this.baseUrl + route, {
        method,
        headers: { authorization: `Bearer ${this.adminToken}`, 'content-type': 'application/json' },
        body: body === undefined ? null : JSON.stringify(body),
        redirect: 'manual',
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      return { status: response.status, text: await response.text() };
    } catch (error) {
      const { code, message, reason } = ((error as Error).cause ?? error) as NodeJS.ErrnoException & {
        reason?: string;
      };
      const advice = /SELF_SIGNED|^UNABLE_TO_/.test(String(code))
        ? 'NODE_EXTRA_CA_CERTS names the PEM file of a private authority'
        : "--url takes the broker's --http address, with https:// only if it has http.ssl.enable";
      throw new Error(`no answer from ${this.baseUrl} (${reason || message || code}); ${advice}`, { cause: error });
    }
  }
}

function urlOf({ 'http.listener': { host, port }, 'http.ssl.enable': usesTls }: Settings): string {
  return `${usesTls ? 'https' : 'http'}://${formatAddress({ host: isWildcard(host) ? '127.0.0.1' : host, port })}`;
}

function parseBaseUrl(text: string): string {
  const whole = text.includes('://') ? text : `http://${text}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  if (url === undefined || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search)
    throw new SettingError(`--url cannot be ${quote(text)}; allowed: [http://]HOST:PORT or https://HOST:PORT`);
  return url.origin + url.pathname.replace(/\/$/, '');
}

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}
