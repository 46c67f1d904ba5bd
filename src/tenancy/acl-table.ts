import { type Acl, ALL_OPERATIONS, bitsOf, OPERATIONS, type ResourceType, USER_PREFIX, WILDCARD } from './acl.js';
import { storedBytesOf } from './acl-rules.js';
import { rangeKey } from './address-range.js';
import { HostIndex } from './host-index.js';
import { NameTree } from './name-tree.js';

/** A verdict holds the allowed operations in its low bits, and the denied ones this far above. */
const DENY_SHIFT = 16;
const IMPLY_DESCRIBE = bitsOf('Read', 'Write', 'Delete', 'Alter');
const IMPLY_DESCRIBE_CONFIGS = bitsOf('AlterConfigs');
/** Added to a prefix, it gives a name that the prefix covers and that no other ACL is meant for. */
const UNUSED_SUFFIX = '\0';
const REMEMBERED_SEARCHES_MAX = 1000;

/** By range of hosts, the verdict of one user's ACLs. */
type Verdicts = Map<string, number>;

/** The ACLs that spell one name. The literal wildcard is kept as the empty prefix. */
interface Entry {
  readonly literal: Verdicts;
  readonly prefixed: Verdicts;
}

/** Who asks. Without a host, only the ACLs for all hosts apply. */
export interface Subject {
  readonly user: string;
  readonly host: string | undefined;
  /** Needs no ACL that allows, but is still bound by those that deny. */
  readonly isTrusted: boolean;
}

/** One tenant's ACLs, judged as Kafka's StandardAuthorizer does. A check takes time for the name, not for the ACLs. */
export class AclTable {
  /** Grows with every change. */
  version = 0;
  storedBytes = 0;
  private readonly acls = new Map<string, Acl>();
  private readonly hosts = new HostIndex();
  private readonly denialCountsByUser = new Map<string, number>();
  /** How many ACLs say the same thing about a range of hosts, each with its own spelling of that range. */
  private readonly spellingCounts = new Map<string, number>();
  /** A search looks at all of a user's ACLs, and a user with no right to write can ask for one again and again. */
  private readonly searches = new Map<string, boolean>();
  private readonly treesByUser = new Map<ResourceType, Map<string, NameTree<Entry>>>();

  /** Whether it can matter where a client connects from. */
  get namesHosts(): boolean {
    return !this.hosts.isEmpty;
  }

  get byId(): ReadonlyMap<string, Acl> {
    return this.acls;
  }

  /** Undefined removes it. Two ids never hold the same ACL. */
  set(id: string, acl: Acl | undefined): void {
    const before = this.acls.get(id);
    if (before !== undefined) this.count(before, -1);
    if (acl === undefined) this.acls.delete(id);
    else {
      this.acls.set(id, acl);
      this.count(acl, 1);
    }
    this.searches.clear();
    this.version++;
  }

  deniesNothingTo(user: string): boolean {
    const counts = this.denialCountsByUser;
    return counts.size === 0 || !(counts.has(user) || counts.has(WILDCARD));
  }

  /** The operations that the subject may carry out on the resource, as bits. */
  operations({ user, host, isTrusted }: Subject, resourceType: ResourceType, name: string): number {
    const trees = this.treesByUser.get(resourceType);
    const hosts = this.hosts.covering(host);
    let verdict = 0;
    const heed = ({ literal, prefixed }: Entry, isWhole: boolean): void => {
      for (const each of hosts) verdict |= (prefixed.get(each) ?? 0) | (isWhole ? (literal.get(each) ?? 0) : 0);
    };
    trees?.get(user)?.visitPrefixes(name, heed);
    trees?.get(WILDCARD)?.visitPrefixes(name, heed);
    // An operation that is allowed implies others. One that is denied does not.
    let allowed = isTrusted ? ALL_OPERATIONS : expandAll(verdict & ALL_OPERATIONS);
    if ((allowed & IMPLY_DESCRIBE) !== 0) allowed |= 1 << OPERATIONS.Describe;
    if ((allowed & IMPLY_DESCRIBE_CONFIGS) !== 0) allowed |= 1 << OPERATIONS.DescribeConfigs;
    return allowed & ~expandAll(verdict >>> DENY_SHIFT);
  }

  /** Whether there is any name at all on which the subject may carry out the operations. */
  allowsSomewhere(subject: Subject, resourceType: ResourceType, wanted: number): boolean {
    const { searches } = this;
    const key = JSON.stringify([
      subject.user,
      subject.isTrusted,
      this.hosts.covering(subject.host),
      resourceType,
      wanted,
    ]);
    const isFound = searches.get(key) ?? this.search(subject, resourceType, wanted);
    if (searches.size >= REMEMBERED_SEARCHES_MAX) searches.clear();
    searches.set(key, isFound);
    return isFound;
  }

  private search(subject: Subject, resourceType: ResourceType, wanted: number): boolean {
    const allows = (name: string): boolean => (this.operations(subject, resourceType, name) & wanted) === wanted;
    if (allows(UNUSED_SUFFIX)) return true;
    for (const user of [subject.user, WILDCARD]) {
      for (const name of this.treesByUser.get(resourceType)?.get(user)?.names() ?? [])
        if (name !== '' && (allows(name) || allows(name + UNUSED_SUFFIX))) return true;
    }
    return false;
  }

  private count(acl: Acl, change: 1 | -1): void {
    const { resourceType, resourceName, patternType, principal, operation, permission } = acl;
    this.storedBytes += change * storedBytesOf(acl);
    const host = acl.host === WILDCARD ? WILDCARD : rangeKey(acl.host);
    // As in Kafka, host names and other kinds of principal are stored and match nobody.
    if (host === undefined || !principal.startsWith(USER_PREFIX)) return;
    const user = principal.slice(USER_PREFIX.length);
    if (permission === 'Deny') addTo(this.denialCountsByUser, user, change);
    if (host !== WILDCARD) {
      const meaning = JSON.stringify([resourceType, resourceName, patternType, user, host, operation, permission]);
      if (!addTo(this.spellingCounts, meaning, change)) return;
      this.hosts.count(host, change);
    }
    this.toggle(user, host, acl);
  }

  /** Each meaning has a bit of its own, so adding and removing are the same. */
  private toggle(
    user: string,
    host: string,
    { resourceType, resourceName, patternType, operation, permission }: Acl,
  ): void {
    const trees = this.treesByUser.get(resourceType) ?? new Map<string, NameTree<Entry>>();
    const tree = trees.get(user) ?? new NameTree<Entry>();
    const isWildcard = patternType === 'Literal' && resourceName === WILDCARD;
    tree.update(isWildcard ? '' : resourceName, (entry = { literal: new Map(), prefixed: new Map() }) => {
      const verdicts = isWildcard || patternType === 'Prefixed' ? entry.prefixed : entry.literal;
      const verdict = (verdicts.get(host) ?? 0) ^ (bitsOf(operation) << (permission === 'Deny' ? DENY_SHIFT : 0));
      if (verdict === 0) verdicts.delete(host);
      else verdicts.set(host, verdict);
      return entry.literal.size + entry.prefixed.size === 0 ? undefined : entry;
    });
    if (tree.isEmpty) trees.delete(user);
    else trees.set(user, tree);
    this.treesByUser.set(resourceType, trees);
  }
}

/** Returns whether the key has come or gone. */
function addTo(counts: Map<string, number>, key: string, change: 1 | -1): boolean {
  const before = counts.get(key) ?? 0;
  if (before + change === 0) return counts.delete(key);
  counts.set(key, before + change);
  return before === 0;
}

function expandAll(bits: number): number {
  return (bits & (1 << OPERATIONS.All)) === 0 ? bits : ALL_OPERATIONS;
}
