// A mirror's own fences at a source that is another Quorate. All of it rejects with SourceError.
import { ownerOf } from '../../control/fences.js';
import type { RemoteLinkage } from '../../service/mirror-terms.js';
import { readLinkages, setFences } from '../source/fence.js';
import { type CutoverParts, type Subject, topicsOf } from './parts.js';

export function fenceOwnerOf({ name, record }: Subject): string {
  return ownerOf({ name, mirrorId: record.id });
}

/** The owners of fences, apart from `own`. */
export function otherOwners(linkages: ReadonlyMap<string, RemoteLinkage>, own?: string): string[] {
  return [...new Set([...linkages.values()].flatMap(({ fences }) => fences))].filter((owner) => owner !== own);
}

export async function fenceSource(
  parts: CutoverParts,
  subject: Subject,
): Promise<{ state: 'now' | 'already' | 'impossible'; rivals: string[] }> {
  const { client, tenant, name } = subject;
  const { owner, linkages, open } = await survey(parts, subject);
  const rivals = otherOwners(linkages, owner);
  const isCancelled = parts.view.tenants.get(tenant)?.mirrors.get(name)?.value.promotion === undefined;
  if (linkages.size === 0 || isCancelled) return { state: 'impossible', rivals };
  await setFences(client, open, { owner, isFenced: true });
  return { state: open.length > 0 ? 'now' : 'already', rivals };
}

export async function unfenceSource(parts: CutoverParts, subject: Subject): Promise<void> {
  const { owner, fenced } = await survey(parts, subject);
  await setFences(subject.client, fenced, { owner, isFenced: false });
}

async function survey({ view }: CutoverParts, subject: Subject) {
  const owner = fenceOwnerOf(subject);
  const names = topicsOf(view, subject).map(({ name }) => name);
  const linkages = await readLinkages(subject.client, names);
  const where = (isFenced: boolean): string[] =>
    names.filter((name) => linkages.get(name)?.fences.includes(owner) === isFenced);
  return { owner, linkages, fenced: where(true), open: where(false) };
}
