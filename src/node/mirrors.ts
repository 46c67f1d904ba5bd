import type { Commons, CommonsParts } from '../mirror/commons.js';
import type { MirrorService, MirrorServiceParts } from '../mirror/service.js';
import type { NodeParts } from './parts.js';

/** The code is loaded once the cluster has a mirror, or the result is called. */
export function wireMirrors(
  parts: NodeParts & CommonsParts & Omit<MirrorServiceParts, keyof Commons>,
): () => Promise<MirrorService> {
  const { view, teardown, fail } = parts;
  let loading: Promise<MirrorService> | undefined;
  let mirrors: MirrorService | undefined;
  const load = (): Promise<MirrorService> =>
    (loading ??= Promise.all([import('../mirror/service.js'), import('../mirror/commons.js')]).then(
      ([{ MirrorService }, { openCommons }]) => {
        mirrors = new MirrorService({ ...parts, ...openCommons(parts) });
        if (teardown.hasBegun) mirrors.close();
        return mirrors;
      },
    ));
  const look = (tenants: Iterable<string>): void => {
    for (const name of tenants) if ((view.tenants.get(name)?.mirrors.size ?? 0) > 0) load().catch(fail);
  };
  teardown.add(() => mirrors?.close());
  teardown.add(view.subscribe(({ tenants }) => look(tenants)));
  look(Array.from(view.tenants.all(), ({ name }) => name));
  return load;
}
