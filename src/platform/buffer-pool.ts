const SMALLEST_CLASS = 12;
const LARGEST_CLASS = 24;
const IDLE_BYTES_MAX = 32 * 1024 * 1024;

/**
 * Reuses buffers in sizes that are powers of two, because filling fresh memory costs five times as much as filling
 * used memory. A buffer that is never given back is simply collected.
 */
export class BufferPool {
  private readonly classes = Array.from({ length: LARGEST_CLASS + 1 }, () => ({ idle: [] as Buffer[], lastTake: 0 }));
  private idleBytes = 0;
  private takeCount = 0;

  /** At least `bytes` long, with arbitrary content. */
  take(bytes: number): Buffer {
    const sizeClass = classOf(bytes);
    if (sizeClass > LARGEST_CLASS) return Buffer.allocUnsafeSlow(bytes);
    const entry = this.classes[sizeClass]!;
    entry.lastTake = ++this.takeCount;
    const buffer = entry.idle.pop();
    if (buffer === undefined) return Buffer.allocUnsafeSlow(2 ** sizeClass);
    this.idleBytes -= buffer.length;
    return buffer;
  }

  /** Takes back a buffer exactly as `take` returned it. Nothing may refer to it any more. */
  give(buffer: Buffer): void {
    const sizeClass = classOf(buffer.length);
    if (sizeClass > LARGEST_CLASS) return;
    this.idleBytes += buffer.length;
    this.classes[sizeClass]!.idle.push(buffer);
    while (this.idleBytes > IDLE_BYTES_MAX) this.dropStalest();
  }

  /** Otherwise the sizes that an earlier load left behind would keep out those of the present one. */
  private dropStalest(): void {
    const stalest = this.classes
      .filter(({ idle }) => idle.length > 0)
      .reduce((older, entry) => (entry.lastTake < older.lastTake ? entry : older));
    this.idleBytes -= stalest.idle.pop()!.length;
  }
}

/** The length of what `take` returns. */
export function pooledSizeOf(bytes: number): number {
  return classOf(bytes) > LARGEST_CLASS ? bytes : 2 ** classOf(bytes);
}

function classOf(bytes: number): number {
  return bytes <= 1 << SMALLEST_CLASS ? SMALLEST_CLASS : 32 - Math.clz32(bytes - 1);
}

/** Shared by everything in the process: the pool holds no state but spare memory. */
export const bufferPool = new BufferPool();
