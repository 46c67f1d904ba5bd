// A request that waits for an upload does not stop its connection from being read. The requests behind it begin their own
// uploads, and are appended strictly in turn.

const REQUESTS_MAX = 8;
/** The connection is read on while the waiting requests hold less than this. */
const BYTES_MAX = 4 * 1024 * 1024;

export interface InLine {
  resume(): void;
}

interface Place {
  readonly request: InLine;
  readonly sizeBytes: number;
  readonly readOn: () => void;
}

/**
 * One connection's requests that are not appended yet. Only the first is at work, or may be refused: a refusal is
 * passed on to its partition's other batches, and must not reach earlier ones.
 */
export class UploadLine {
  private readonly places: Place[] = [];

  get isEmpty(): boolean {
    return this.places.length === 0;
  }

  join(place: Place): void {
    this.places.push(place);
    this.letNextIn();
  }

  isBehindOthers(request: InLine): boolean {
    return this.places.findIndex((place) => place.request === request) > 0;
  }

  /** For the first, or one that never joined. */
  leave(request: InLine): void {
    if (this.places[0]?.request !== request) return;
    this.places.shift();
    this.places[0]?.request.resume();
    this.letNextIn();
  }

  private letNextIn(): void {
    const { places } = this;
    const heldBytes = places.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
    if (places.length < REQUESTS_MAX && heldBytes < BYTES_MAX) places.at(-1)?.readOn();
  }
}
