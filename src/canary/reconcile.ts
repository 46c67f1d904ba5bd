// Compares what the cluster has acknowledged to the canary with what it hands back.

/** A record of the canary's: where it lies, and the id that it carries. */
export interface Mark {
  readonly id: string;
  readonly offset: number;
}

export interface Findings {
  readonly lostCount: number;
  readonly duplicateCount: number;
}

/** Each acknowledged record must be found at its offset, and nowhere else. Other ids are those of abandoned probes. */
export function reconcile(acknowledged: readonly Mark[], found: readonly Mark[]): Findings {
  let lostCount = 0;
  let duplicateCount = 0;
  for (const [id, offset] of new Map(acknowledged.map((mark) => [mark.id, mark.offset]))) {
    const copies = found.filter((mark) => mark.id === id);
    if (!copies.some((mark) => mark.offset === offset)) lostCount++;
    duplicateCount += Math.max(0, copies.length - 1);
  }
  return { lostCount, duplicateCount };
}

export function total(findings: readonly Findings[]): Findings {
  return {
    lostCount: findings.reduce((sum, each) => sum + each.lostCount, 0),
    duplicateCount: findings.reduce((sum, each) => sum + each.duplicateCount, 0),
  };
}
