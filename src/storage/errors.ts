/** Stored bytes are not what was written. They are never served and never cut off. */
export class DamageError extends Error {}

/** The records from `fromOffset` to `toOffset`, both included, cannot be read. */
export class SegmentDamageError extends DamageError {
  constructor(
    path: string,
    readonly fromOffset: number,
    readonly toOffset: number,
  ) {
    super(`${path} is damaged: offsets ${fromOffset} to ${toOffset} cannot be read`);
  }
}

/** A read outlasted its node's stop. */
export class StorageClosedError extends Error {
  constructor() {
    super('the storage is closed');
  }
}

/** Whether a failed read is worth a line in the log. Damage is reported once, where it is found, and a stop is no fault. */
export function isNews(error: unknown): boolean {
  return !(error instanceof DamageError || error instanceof StorageClosedError);
}

/** Passes on every error but damage. */
export function unlessDamaged(error: unknown): undefined {
  if (!(error instanceof DamageError)) throw error;
  return undefined;
}

/** Stops a node from misreading what a later release wrote. */
export function checkFormatVersion(path: string, found: number, supported: number): void {
  if (found !== supported) {
    throw new Error(`${path} has format version ${found}, and this release reads version ${supported}`);
  }
}
