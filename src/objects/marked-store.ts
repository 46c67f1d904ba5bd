// Keeps a node from changing a store that is not the cluster's: a mistyped prefix, or a directory that is not shared or
// not mounted. It would put the only copy of records where no other node looks, and take live objects for lost.
import type { Clock } from '../platform/clock.js';
import { type Random, randomUuid } from '../platform/random.js';
import { type ObjectStore, ObjectStoreError } from './store.js';

/** A directory can be unmounted at any time, so the mark is looked for again after this long. */
const TRUST_MS = 10_000;
const MARK = Buffer.from('Quorate writes only to a store that holds this object.\n');

export interface MarkParts {
  readonly clusterId: string;
  /** The catalog keeps the first key that is proposed. Null if none has been, and undefined if it gave no answer. */
  readonly agree: (proposal: string | null) => Promise<string | null | undefined>;
  /** A host's own directory needs no mark, but must not stand in for a store that has one. */
  readonly mayMark: boolean;
  readonly clock: Pick<Clock, 'monotonicMs'>;
  readonly random: Random;
}

export function isMarkKey(key: string): boolean {
  return key.endsWith('.mark');
}

/** Writes, deletions and the word that an object is absent all fail unless the store holds the cluster's mark. */
export function withMark(store: ObjectStore, parts: MarkParts): ObjectStore {
  const mark = new Mark(store, parts);
  return {
    put: (...call) => mark.check().then(() => store.put(...call)),
    copy: (...call) => mark.check().then(() => store.copy(...call)),
    delete: (key) => mark.check().then(() => store.delete(key)),
    async stat(key) {
      const facts = await store.stat(key);
      if (facts === undefined) await mark.checkNow();
      return facts;
    },
    get: (...call) => store.get(...call),
    list: (prefix) => store.list(prefix),
    close: () => store.close(),
    ...(store.uploadUrl && { uploadUrl: store.uploadUrl.bind(store) }),
    ...(store.downloadUrl && { downloadUrl: store.downloadUrl.bind(store) }),
  };
}

class Mark {
  /** Undefined until the catalog has answered, and null if there is none to look for. */
  private key: string | null | undefined;
  private proposal: string | undefined;
  private learning: Promise<string | null> | undefined;
  private trustedUntilMs = -Infinity;

  constructor(
    private readonly store: ObjectStore,
    private readonly parts: MarkParts,
  ) {}

  async check(): Promise<void> {
    if (this.parts.clock.monotonicMs() >= this.trustedUntilMs) await this.checkNow();
  }

  async checkNow(): Promise<void> {
    if (this.key === undefined)
      this.key = await (this.learning ??= this.learn().finally(() => (this.learning = undefined)));
    if (this.key !== null && (await this.store.stat(this.key)) === undefined) {
      this.trustedUntilMs = -Infinity;
      throw new ObjectStoreError(
        'denied',
        `the store lacks ${this.key}, so it is not this cluster's: check object.store.url on this node`,
      );
    }
    this.trustedUntilMs = this.parts.clock.monotonicMs() + TRUST_MS;
  }

  /** A mark is stored before it is proposed, so the one that wins exists whoever dies. */
  private async learn(): Promise<string | null> {
    const { clusterId, mayMark, random } = this.parts;
    let agreed = await this.ask(this.proposal ?? null);
    if (agreed === null && mayMark) {
      const key = `${clusterId}/${randomUuid(random)}.mark`;
      await this.store.put(key, [MARK], MARK.length);
      agreed = await this.ask((this.proposal = key));
    }
    if (this.proposal !== undefined && this.proposal !== agreed) await this.store.delete(this.proposal);
    return agreed;
  }

  private async ask(proposal: string | null): Promise<string | null> {
    const agreed = await this.parts.agree(proposal);
    if (agreed === undefined) throw new ObjectStoreError('unavailable', 'the catalog of objects cannot be read');
    return agreed;
  }
}
