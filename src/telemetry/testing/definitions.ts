// Reads the metrics' definitions out of the source. A running node would not do: it registers many of them only with
// some setting, or at their first event.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { transform } from 'esbuild';
import { parseAst } from 'vitest/node';

const SOURCE_DIR = fileURLToPath(new URL('../..', import.meta.url));
const TYPES = ['counter', 'gauge', 'histogram'];

export interface MetricDefinition {
  readonly name: string;
  readonly type: string;
  readonly labelNames: readonly string[];
  readonly help: string;
}

/** The fields of ESTree's nodes that matter here. */
interface Syntax {
  readonly type: string;
  readonly start: number;
  readonly name?: string;
  readonly value?: unknown;
  readonly id?: Syntax | null;
  readonly key?: Syntax;
  readonly init?: Syntax | null;
  readonly callee?: Syntax;
  readonly object?: Syntax;
  readonly property?: Syntax;
  readonly argument?: Syntax;
  readonly arguments?: readonly Syntax[];
  readonly elements?: readonly Syntax[];
  readonly expressions?: readonly Syntax[];
  readonly quasis?: readonly { readonly value: { readonly cooked: string } }[];
}

/** By name. Of a counter that several parts share, the fullest help counts. */
export async function metricDefinitions(): Promise<MetricDefinition[]> {
  const byName = new Map<string, MetricDefinition>();
  for (const path of (await readdir(SOURCE_DIR, { recursive: true })).sort()) {
    if (!path.endsWith('.ts') || /\.test\.ts$|(^|\/)testing\//.test(path)) continue;
    const source = await readFile(join(SOURCE_DIR, path), 'utf8');
    if (!source.includes("'quorate_")) continue;
    for (const found of await definitionsIn(source, path))
      if (found.help.length > (byName.get(found.name)?.help.length ?? -1)) byName.set(found.name, found);
  }
  return [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** A definition is a name followed by its help: in a call that registers it, in a call of a helper that does, or in a list. */
export async function definitionsIn(source: string, path: string): Promise<MetricDefinition[]> {
  const owners = new Map<Syntax, readonly string[]>();
  collect(parseAst((await transform(source, { loader: 'ts' })).code), [], owners);
  const nodes = [...owners.keys()];

  const resolve = (node: Syntax | undefined): Syntax | undefined => {
    if (node?.type !== 'Identifier') return node;
    const declared = nodes.filter(({ type, id }) => type === 'VariableDeclarator' && id?.name === node.name);
    return (declared.findLast(({ start }) => start < node.start) ?? declared[0])?.init ?? undefined;
  };
  const textOf = (given: Syntax | undefined): string | undefined => {
    const node = resolve(given);
    if (node?.type === 'Literal') return String(node.value);
    if (node?.type !== 'TemplateLiteral') return undefined;
    const inserts = node.expressions!.map(textOf);
    if (inserts.includes(undefined)) return undefined;
    return node.quasis!.map(({ value }, at) => value.cooked + (inserts[at] ?? '')).join('');
  };
  const textsOf = (node: Syntax | undefined): string[] | undefined =>
    resolve(node)?.elements?.flatMap((each) => (each.argument ? textsOf(each.argument) : textOf(each)) ?? '?');
  const calleeOf = (node: Syntax | undefined): string => node?.callee?.property?.name ?? node?.callee?.name ?? '';
  const registers = (node: Syntax): boolean => node.callee?.property !== undefined && TYPES.includes(calleeOf(node));
  const helpers = nodes.filter((node) => registers(node) && node.arguments![0]?.type === 'Identifier');

  return nodes.flatMap((node) => {
    const [first, second] = node.arguments ?? node.elements ?? [];
    const name = first?.value;
    if (typeof name !== 'string' || !/^quorate_\w+$/.test(name) || second === undefined) return [];
    const candidates = helpers.filter(
      (each) => node.elements !== undefined || owners.get(each)!.includes(calleeOf(node)),
    );
    const call = registers(node) ? node : candidates.length === 1 ? candidates[0] : undefined;
    const table = resolve(call?.callee?.object);
    const type = calleeOf(call);
    const labels = calleeOf(table) === 'table' ? table!.arguments![0] : call?.arguments![2];
    const labelNames = type === 'histogram' ? [] : textsOf(labels);
    const help = textOf(second);
    if (help === undefined || labelNames === undefined || labelNames.includes('?'))
      throw new Error(`${path}: give the help and labels of ${name} as literals, or as constants of the same file`);
    return { name, type, labelNames, help };
  });
}

/** Notes each node with the names of the variables, functions and methods that it is part of. */
function collect(value: unknown, names: readonly string[], owners: Map<Syntax, readonly string[]>): void {
  if (typeof value !== 'object' || value === null) return;
  const node = value as Syntax;
  if (typeof node.type === 'string') owners.set(node, names);
  const name = node.id?.name ?? node.key?.name;
  for (const child of Object.values(value)) collect(child, name === undefined ? names : [...names, name], owners);
}
