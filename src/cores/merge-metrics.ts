import type { Family, FamilySnapshot, Sample } from '../telemetry/exposition.js';

/** Prometheus wants each family once, so the cores' samples go into shared families with the label `core`. */
export function mergeByCore(snapshotsByCore: readonly (readonly FamilySnapshot[])[]): Family[] {
  const families = new Map<string, Family>();
  for (const [core, snapshots] of snapshotsByCore.entries()) {
    const label = (sample: Sample): Sample => ({ ...sample, labels: { ...sample.labels, core: String(core) } });
    for (const { values, ...heading } of snapshots) {
      const earlier = families.get(heading.name);
      families.set(heading.name, { ...heading, samples: () => [...(earlier?.samples() ?? []), ...values.map(label)] });
    }
  }
  return [...families.values()];
}
