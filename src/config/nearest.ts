/** The name that `typed` was probably meant to be, if any is close. Letter case and separators are ignored. */
export function nearestName(typed: string, names: readonly string[]): string | undefined {
  const wanted = letters(typed);
  let nearest: string | undefined;
  let distanceMax = Math.min(4, Math.floor(wanted.length / 3));
  for (const name of names) {
    const candidate = letters(name);
    if (Math.abs(candidate.length - wanted.length) > distanceMax) continue;
    const distance = editDistance(wanted, candidate);
    if (distance > distanceMax) continue;
    nearest = name;
    distanceMax = distance - 1;
  }
  return nearest;
}

function letters(name: string): string {
  return name.toLowerCase().replaceAll(/[._ -]/g, '');
}

/** Levenshtein distance, one row at a time. */
function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length }, (_, column) => column + 1);
  for (let line = 0; line < from.length; line++) {
    let diagonal = line;
    let left = line + 1;
    row = row.map((above, column) => {
      left = Math.min(above + 1, left + 1, diagonal + (from[line] === to[column] ? 0 : 1));
      diagonal = above;
      return left;
    });
  }
  return row.at(-1) ?? from.length;
}
