import { WILDCARD } from './acl.js';
import { rangeKey } from './address-range.js';
import { NameTree } from './name-tree.js';

const REMEMBERED_CLIENTS_MAX = 10_000;
const ONLY_WILDCARD: readonly string[] = [WILDCARD];

/** The ranges of addresses that a tenant's ACLs name, each as its `rangeKey`. */
export class HostIndex {
  private readonly ranges = new NameTree<{ readonly key: string; readonly aclCount: number }>();
  /** Parsing an address costs more than the rest of a check. */
  private readonly remembered = new Map<string, readonly string[]>();

  get isEmpty(): boolean {
    return this.ranges.isEmpty;
  }

  count(key: string, change: 1 | -1): void {
    this.remembered.clear();
    this.ranges.update(key, (before) => {
      const aclCount = (before?.aclCount ?? 0) + change;
      return aclCount === 0 ? undefined : { key, aclCount };
    });
  }

  /** Those that cover a client's address: the wildcard, and at most one for each length of prefix. */
  covering(address: string | undefined): readonly string[] {
    if (address === undefined || this.isEmpty) return ONLY_WILDCARD;
    const known = this.remembered.get(address);
    if (known !== undefined) return known;
    const hosts = [WILDCARD];
    this.ranges.visitPrefixes(rangeKey(address) ?? '', ({ key }) => hosts.push(key));
    if (this.remembered.size >= REMEMBERED_CLIENTS_MAX) this.remembered.clear();
    this.remembered.set(address, hosts);
    return hosts;
  }
}
