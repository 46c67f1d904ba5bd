import { WILDCARD } from './acl.js';
import { rangeKey } from './address-range.js';
import { NameTree } from './name-tree.js';

const REMEMBERED_CLIENTS_MAX = 10_000;
const ONLY_WILDCARD: readonly string[] = [WILDCARD];

/** The hosts that a tenant's ACLs name. */
export class HostIndex {
  /** For each range, how many ACLs have each spelling of it. */
  private readonly ranges = new NameTree<Map<string, number>>();
  /** Parsing an address costs more than the rest of a check. */
  private readonly remembered = new Map<string, readonly string[]>();

  get isEmpty(): boolean {
    return this.ranges.isEmpty;
  }

  count(host: string, change: 1 | -1): void {
    const key = rangeKey(host);
    if (key === undefined) return;
    this.remembered.clear();
    this.ranges.update(key, (counts = new Map()) => {
      const count = (counts.get(host) ?? 0) + change;
      if (count === 0) counts.delete(host);
      else counts.set(host, count);
      return counts.size === 0 ? undefined : counts;
    });
  }

  /** Those that cover a client's address, as the ACLs spell them. */
  covering(address: string | undefined): readonly string[] {
    if (address === undefined || this.isEmpty) return ONLY_WILDCARD;
    const known = this.remembered.get(address);
    if (known !== undefined) return known;
    const hosts = [WILDCARD];
    this.ranges.visitPrefixes(rangeKey(address) ?? '', (counts) => {
      for (const host of counts.keys()) hosts.push(host);
    });
    if (this.remembered.size >= REMEMBERED_CLIENTS_MAX) this.remembered.clear();
    this.remembered.set(address, hosts);
    return hosts;
  }
}
