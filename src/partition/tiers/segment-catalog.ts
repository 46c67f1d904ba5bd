// What a partition's leader asks of the catalog of objects.
import type { CompactionProgress } from '../../storage/compaction/progress.js';
import type { RemoteSegment } from '../../storage/remote/remote-segment.js';

/** The most segments in one page or one revision. */
export const SEGMENTS_AT_ONCE = 1000;

/** The right to change a partition's list of segments. Each opening ends the one before. */
export interface Lease {
  readonly epoch: number;
  readonly reading: number;
}

export interface SegmentPage {
  readonly lease: Lease;
  /** Oldest first. */
  readonly segments: readonly RemoteSegment[];
  readonly compaction: CompactionProgress;
}

/** Takes effect whole or not at all. */
export interface Revision {
  /** One that was intended and has been read back, or a live one that is cut short. */
  readonly put?: RemoteSegment;
  readonly doom?: readonly string[];
  /** These are listed no more, and stay in the store until their topic is deleted. */
  readonly setAside?: readonly string[];
  readonly compaction?: CompactionProgress;
}

export interface SegmentOwner {
  readonly tenant: string;
  readonly topicId: string;
  readonly partition: number;
}

/** Undefined means that no answer came, and null or false that the catalog refused. None rejects. */
type Call<Request, Reply> = (owner: SegmentOwner, request: Request) => Promise<Reply | undefined>;

export interface SegmentCatalog {
  readonly exists: () => boolean;
  /** Takes a new lease, dooms the uploads that were under way, and gives the first page. */
  readonly open: Call<{ readonly epoch: number }, SegmentPage | null>;
  readonly next: Call<{ readonly lease: Lease; readonly fromOffset: number }, SegmentPage | null>;
  readonly intend: Call<{ readonly lease: Lease; readonly key: string; readonly sizeBytes: number }, boolean>;
  readonly revise: Call<{ readonly lease: Lease; readonly revision: Revision }, boolean>;
  /** For an upload that will never be listed. It needs no lease, and works even if the entry has gone. */
  readonly abandon: Call<{ readonly key: string; readonly sizeBytes: number }, boolean>;
}

/** Opens a partition's list, and gives all of it. Undefined if the catalog refused or did not answer. */
export async function readSegmentList(
  catalog: SegmentCatalog,
  owner: SegmentOwner,
  epoch: number,
): Promise<SegmentPage | undefined> {
  let page = await catalog.open(owner, { epoch });
  const segments = [...(page?.segments ?? [])];
  while (page?.segments.length === SEGMENTS_AT_ONCE) {
    page = await catalog.next(owner, { lease: page.lease, fromOffset: segments.at(-1)!.endOffset });
    segments.push(...(page?.segments ?? []));
  }
  return page ? { ...page, segments } : undefined;
}
