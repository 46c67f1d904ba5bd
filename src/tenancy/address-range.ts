import { isIP } from 'node:net';

const MAPPED_IPV4 = `${'0'.repeat(80)}${'1'.repeat(16)}`;

/**
 * An IP address or a CIDR range, as its family followed by its bits. So spelling makes no difference, and a range is a
 * prefix of the addresses in it. Undefined for anything else.
 */
export function rangeKey(text: string): string | undefined {
  const [, address = '', length] = /^([^/%]+)(?:%[^/]+)?(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const family = isIP(address);
  if (family === 0) return undefined;
  const all = family === 4 ? binary(address.split('.'), 10, 8) : binary(groupsOf(address), 16, 16);
  if (Number(length) > all.length) return undefined;
  const bits = length === undefined ? all : all.slice(0, Number(length));
  // This is how a listener on both families reports an IPv4 client.
  return bits.startsWith(MAPPED_IPV4) ? `4${bits.slice(MAPPED_IPV4.length)}` : `${family}${bits}`;
}

function groupsOf(ipv6: string): string[] {
  // A URL turns a dotted ending into groups.
  const [head = [], tail = []] = new URL(`http://[${ipv6}]`).hostname
    .slice(1, -1)
    .split('::')
    .map((half) => (half === '' ? [] : half.split(':')));
  return [...head, ...Array.from({ length: 8 - head.length - tail.length }, () => '0'), ...tail];
}

function binary(parts: readonly string[], radix: number, bitCount: number): string {
  return parts.map((part) => parseInt(part, radix).toString(2).padStart(bitCount, '0')).join('');
}
