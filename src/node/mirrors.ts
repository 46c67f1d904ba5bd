import type { MirrorService, MirrorServiceParts } from '../mirror/service.js';
import type { NodeParts } from './parts.js';

/** The code is loaded once the cluster has a mirror, or the result is called. */
export function wireMirrors(parts: NodeParts & MirrorServiceParts): () => Promise<MirrorService> {
  const { view, teardown, fail } = parts;
  let loading: Promise<MirrorService> | undefined;
  let mirrors: MirrorService | undefined;
  const load = (): Promise<MirrorService> =>
    (loading ??= import('../mirror/service.js').then(({ MirrorService }) => {
      mirrors = new MirrorService(parts);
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
