import { type Acl, ALL_OPERATIONS, bitsOf, OPERATIONS, type ResourceType, WILDCARD } from './acl.js';
import { HostIndex } from './host-index.js';
import { NameTree } from './name-tree.js';

const USER_PREFIX = 'User:';
/** A verdict holds the allowed operations in its low bits, and the denied ones this far above. */
const DENY_SHIFT = 16;
const IMPLY_DESCRIBE = bitsOf('Read', 'Write', 'Delete', 'Alter');
const IMPLY_DESCRIBE_CONFIGS = bitsOf('AlterConfigs');
/** Added to a prefix, it gives a name that the prefix covers and that no other ACL is meant for. */
const UNUSED_SUFFIX = '\0';

/** By host, the verdict of one user's ACLs. */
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
  private readonly acls = new Map<string, Acl>();
  private readonly hosts = new HostIndex();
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
    if (before !== undefined) {
      this.hosts.count(before.host, -1);
      this.toggle(before);
    }
    if (acl === undefined) this.acls.delete(id);
    else {
      this.acls.set(id, acl);
      this.hosts.count(acl.host, 1);
      this.toggle(acl);
    }
    this.version++;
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

  /** Whether there is any name at all on which the subject may carry out the operations. It looks at its own ACLs. */
  allowsSomewhere(subject: Subject, resourceType: ResourceType, wanted: number): boolean {
    const allows = (name: string): boolean => (this.operations(subject, resourceType, name) & wanted) === wanted;
    if (allows(UNUSED_SUFFIX)) return true;
    for (const user of [subject.user, WILDCARD]) {
      for (const name of this.treesByUser.get(resourceType)?.get(user)?.names() ?? [])
        if (name !== '' && (allows(name) || allows(name + UNUSED_SUFFIX))) return true;
    }
    return false;
  }

  /** Each ACL has a bit of its own, so adding and removing are the same. */
  private toggle({ resourceType, resourceName, patternType, principal, host, operation, permission }: Acl): void {
    // As in Kafka, other kinds of principal are stored and match nobody.
    if (!principal.startsWith(USER_PREFIX)) return;
    const user = principal.slice(USER_PREFIX.length);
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

function expandAll(bits: number): number {
  return (bits & (1 << OPERATIONS.All)) === 0 ? bits : ALL_OPERATIONS;
}
