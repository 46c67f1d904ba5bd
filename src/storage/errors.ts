/** Stored bytes are not what was written. They are never served and never cut off. */
export class DamageError extends Error {}

/** Stops a node from misreading what a later release wrote. */
export function checkFormatVersion(path: string, found: number, supported: number): void {
  if (found !== supported) {
    throw new Error(`${path} has format version ${found}, and this release reads version ${supported}`);
  }
}
