import type { MirrorParts, Mirrors } from '../mirror/mirrors.js';
import type { NodeParts } from './parts.js';

/** The code is loaded once the cluster has a mirror, or the result is called. */
export function wireMirrors(parts: NodeParts & MirrorParts): () => Promise<Mirrors> {
  const { view, teardown, fail } = parts;
  let loading: Promise<Mirrors> | undefined;
  let mirrors: Mirrors | undefined;
  const load = (): Promise<Mirrors> =>
    (loading ??= import('../mirror/mirrors.js').then(({ Mirrors }) => {
      mirrors = new Mirrors(parts);
      if (teardown.hasBegun) mirrors.close();
      return mirrors;
    }));
  const look = (tenants: Iterable<string>): void => {
    for (const name of tenants) if ((view.tenants.get(name)?.mirrors.size ?? 0) > 0) load().catch(fail);
  };
  teardown.add(() => mirrors?.close());
  teardown.add(view.subscribe(({ tenants }) => look(tenants)));
  look(Array.from(view.tenants.all(), ({ name }) => name));
  return load;
}
