// Judges what a `read_committed` consumer saw of the copiers' output against their input.
import type { Sighting } from '../../support/checkers/history.js';
import { violation, type Violation } from './records.js';

const labelOf = ({ writer, sequence }: Sighting): string => `${writer}:${sequence}`;

/** Each input must have exactly one copy, in its partition's order. The consumer may have seen an offset twice. */
export function checkCopies(inputs: readonly Sighting[], seen: readonly Sighting[]): Violation[] {
  const byLabel = new Map(inputs.map((input) => [labelOf(input), input]));
  const uncopied = new Set(inputs);
  const lastOffsets = new Map<number, number>();
  const violations: Violation[] = [];
  const copies = new Map(seen.map((copy) => [`${copy.partition}/${copy.offset}/${labelOf(copy)}`, copy]));
  for (const copy of [...copies.values()].sort((a, b) => a.offset - b.offset)) {
    const input = byLabel.get(labelOf(copy));
    if (input === undefined) violations.push(violation('phantom', copy, 'the copy'));
    else if (!uncopied.delete(input)) violations.push(violation('copied twice', copy, 'the copy'));
    else {
      if (input.offset < (lastOffsets.get(input.partition) ?? 0))
        violations.push(violation('reordered', copy, 'the copy'));
      lastOffsets.set(input.partition, input.offset);
    }
  }
  return [...violations, ...Array.from(uncopied, (input) => violation('not copied', input, 'the log'))];
}
