import { BlockList, isIP, isIPv6 } from 'node:net';
import { restricted, type ValueType } from './values.js';

export interface Address {
  /** A name or an IP address. IPv6 has no brackets here. */
  readonly host: string;
  readonly port: number;
}

const SCHEMES = ['plaintext', 'ssl', 'sasl_plaintext', 'sasl_ssl'] as const;

export interface Listener extends Address {
  readonly scheme: (typeof SCHEMES)[number];
}

export function usesTls({ scheme }: Listener): boolean {
  return scheme === 'ssl' || scheme === 'sasl_ssl';
}

export function usesSasl({ scheme }: Listener): boolean {
  return scheme === 'sasl_plaintext' || scheme === 'sasl_ssl';
}

export function formatAddress({ host, port }: Address): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

const WILDCARD = new BlockList();
WILDCARD.addAddress('0.0.0.0');
WILDCARD.addAddress('::', 'ipv6');

/** No name but `localhost` counts, since what a name resolves to can change. */
export function isLoopback(host: string): boolean {
  return host === 'localhost' || isAmong(LOOPBACK, host);
}

export function isWildcard(host: string): boolean {
  return isAmong(WILDCARD, host);
}

function isAmong(list: BlockList, host: string): boolean {
  return isIP(host) !== 0 && list.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

export const address: ValueType<Address> = {
  configType: 'string',
  allowed: 'HOST:PORT, with a port up to 65535 and IPv6 in brackets',
  parse(text) {
    const match = /^(?:\[([^\]]+)\]|([\w.-]{0,253})):(\d{1,5})$/.exec(text.toLowerCase());
    if (match === null) return undefined;
    const [, ipv6, name, portText] = match;
    // As in Kafka, an empty host means every interface.
    const host = ipv6 ?? (name || '0.0.0.0');
    const port = Number(portText);
    const mustBeIp = ipv6 !== undefined || /^[\d.]+$/.test(host);
    return port > 65535 || (mustBeIp && isIP(host) === 0) ? undefined : { host, port };
  },
  format: formatAddress,
};

export const listener: ValueType<Listener> = {
  configType: 'string',
  allowed: `[SCHEME://]${address.allowed}, where SCHEME is one of ${SCHEMES.join(', ')}`,
  parse: (text) => parseWithScheme(text, SCHEMES),
  format: (value) => `${value.scheme.toUpperCase()}://${formatAddress(value)}`,
};

export const hostName: ValueType<string> = {
  configType: 'string',
  allowed: 'a host name, without a port',
  parse: (text) => (/^[\w.-]{1,253}$/.test(text) ? text.toLowerCase() : undefined),
  format: String,
};

export const httpUrl: ValueType<string> = {
  configType: 'string',
  allowed: '[http://]HOST:PORT or https://HOST:PORT',
  parse(text) {
    const url = parseWithScheme(text.replace(/\/$/, ''), ['http', 'https']);
    return url && url.port !== 0 ? `${url.scheme}://${formatAddress(url)}` : undefined;
  },
  format: String,
};

/** An address that others are told to connect to. */
export function advertisable<T extends Address>(type: ValueType<T>): ValueType<T> {
  const allowed = `${type.allowed}; not a wildcard host or port 0`;
  return restricted(type, ({ host, port }) => port !== 0 && !isWildcard(host), allowed);
}

/** The first of `schemes` is the default. */
function parseWithScheme<const Scheme extends string>(
  text: string,
  schemes: readonly Scheme[],
): (Address & { scheme: Scheme }) | undefined {
  const [, given, rest = ''] = /^(?:(\w+):\/\/)?(.*)$/s.exec(text.toLowerCase()) ?? [];
  const scheme = schemes.find((known) => given === undefined || known === given);
  const parsed = address.parse(rest);
  return scheme === undefined || parsed === undefined ? undefined : { scheme, ...parsed };
}

/** Whoever can change signing keys on their way can log in as anybody, so plain HTTP is for this host only. */
export const keyUrl: ValueType<string> = {
  configType: 'string',
  allowed: 'a file: or https: URL, or an http: URL on loopback, without a password',
  parse(text) {
    if (!URL.canParse(text)) return undefined;
    const { protocol, hostname, username, password } = new URL(text);
    const isLocal =
      protocol === 'file:' ? hostname === '' : protocol === 'http:' && isLoopback(hostname.replaceAll(/[[\]]/g, ''));
    return (isLocal || protocol === 'https:') && username + password === '' ? text : undefined;
  },
  format: String,
};
