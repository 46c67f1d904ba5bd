interface Branch<Value> {
  /** What this branch adds to its parent's name. */
  edge: string;
  value: Value | undefined;
  /** By the first character of their edges. */
  children: Map<number, Branch<Value>>;
}

/** A radix tree: a map from names that also finds every prefix of a name, in one pass over that name. */
export class NameTree<Value> {
  private readonly root: Branch<Value> = { edge: '', value: undefined, children: new Map() };

  get isEmpty(): boolean {
    return this.root.value === undefined && this.root.children.size === 0;
  }

  /** Replaces the name's value by what `change` makes of it. Undefined stands for none. */
  update(name: string, change: (value: Value | undefined) => Value | undefined): void {
    updateBelow(this.root, name, change);
  }

  /** Visits the value of each prefix of the name, the whole name included. */
  visitPrefixes(name: string, visit: (value: Value, isWhole: boolean) => void): void {
    let branch: Branch<Value> | undefined = this.root;
    for (let at = 0; branch !== undefined && name.startsWith(branch.edge, at);) {
      at += branch.edge.length;
      if (branch.value !== undefined) visit(branch.value, at === name.length);
      branch = branch.children.get(name.charCodeAt(at));
    }
  }

  *names(): Generator<string> {
    const pending = [{ branch: this.root, name: '' }];
    for (const { branch, name } of pending) {
      if (branch.value !== undefined) yield name;
      for (const child of branch.children.values()) pending.push({ branch: child, name: name + child.edge });
    }
  }
}

function updateBelow<Value>(
  branch: Branch<Value>,
  rest: string,
  change: (value: Value | undefined) => Value | undefined,
): void {
  if (rest === '') {
    branch.value = change(branch.value);
    return;
  }
  const first = rest.charCodeAt(0);
  const child = branch.children.get(first) ?? { edge: rest, value: undefined, children: new Map() };
  if (!rest.startsWith(child.edge)) {
    let shared = 1;
    while (rest[shared] === child.edge[shared]) shared++;
    const lower = { ...child, edge: child.edge.slice(shared) };
    child.edge = child.edge.slice(0, shared);
    child.value = undefined;
    child.children = new Map([[lower.edge.charCodeAt(0), lower]]);
  }
  updateBelow(child, rest.slice(child.edge.length), change);
  // Only a value or a fork earns a branch, so the tree's size follows its names however many have come and gone.
  const [only] = child.children.values();
  if (child.value !== undefined || child.children.size > 1) branch.children.set(first, child);
  else if (only === undefined) branch.children.delete(first);
  else branch.children.set(first, { ...only, edge: child.edge + only.edge });
}
