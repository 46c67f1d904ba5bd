// Keeps a node from changing a store that is not the cluster's: a mistyped prefix, or a directory that is not shared or
// not mounted. It would put the only copy of records where no other node looks, and take live objects for lost.
// Also keeps a twin, started from a copy of the cluster's data, from deleting what the original needs: the mark holds a
// token that the catalog keeps renewing, and whichever of the two does not know it changes nothing any more.
import { createHash } from 'node:crypto';
import type { Clock } from '../platform/clock.js';
import { type Random, randomUuid } from '../platform/random.js';
import { type ObjectStore, ObjectStoreError } from './store.js';

/** A directory can be unmounted at any time, so the mark is looked for again after this long. */
const TRUST_MS = 10_000;
const MARK = Buffer.from('Quorate writes only to a store that holds this object.\n');
const MARK_BYTES_MAX = 1024;

export interface Sighting {
  /** Null if the mark holds no token, and so is free to take. */
  readonly found: string | null;
  /** Random text, in case a new token is due. */
  readonly spare: string;
}

/** The token that the mark must hold, or null if it is a twin's. */
export type Verdict = string | null;

export interface MarkedStore extends ObjectStore {
  /** Rejects unless the store is this cluster's. It renews the mark's token if that is due. */
  checkMark(): Promise<void>;
}

export interface MarkParts {
  readonly clusterId: string;
  /** The catalog keeps the first key that is proposed. Null if none has been, and undefined if it gave no answer. */
  readonly agree: (proposal: string | null) => Promise<string | null | undefined>;
  /** Undefined if the catalog gave no answer. */
  readonly judge: (sighting: Sighting) => Promise<Verdict | undefined>;
  /** A host's own directory needs no mark, but must not stand in for a store that has one. */
  readonly mayMark: boolean;
  readonly clock: Pick<Clock, 'monotonicMs'>;
  readonly random: Random;
}

export function isMarkKey(key: string): boolean {
  return key.endsWith('.mark');
}

/** Writes, deletions and the word that an object is absent all fail unless the store holds the cluster's mark. */
export function withMark(store: ObjectStore, parts: MarkParts): MarkedStore {
  const mark = new Mark(store, parts);
  return {
    checkMark: () => mark.check(),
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
  private checking: Promise<void> | undefined;
  /** The last that the catalog vouched for. */
  private token: string | null = null;
  private trustedUntilMs = -Infinity;

  constructor(
    private readonly store: ObjectStore,
    private readonly parts: MarkParts,
  ) {}

  async check(): Promise<void> {
    if (this.parts.clock.monotonicMs() >= this.trustedUntilMs) await this.checkNow();
  }

  checkNow(): Promise<void> {
    return (this.checking ??= this.verify().finally(() => (this.checking = undefined)));
  }

  private async verify(): Promise<void> {
    if (this.key === undefined) this.key = await this.learn();
    const startMs = this.parts.clock.monotonicMs();
    if (this.key !== null) await this.hold(this.key);
    this.trustedUntilMs = startMs + TRUST_MS;
  }

  private async hold(key: string): Promise<void> {
    const found = await this.read(key);
    const token = await this.parts.judge({ found, spare: randomUuid(this.parts.random) });
    if (token === undefined && found === this.token) return;
    if (token === undefined) throw catalogAway();
    if (token === null) {
      throw this.refusal(
        `another copy of this cluster's data has taken the store. Give this one a store of its own, or to take the store over, stop the other and put an empty object at ${key}`,
      );
    }
    if (token !== found) {
      const content = contentOf(token);
      await this.store.put(key, [content], content.length);
    }
    this.token = token;
  }

  private async read(key: string): Promise<string | null> {
    let text = '';
    try {
      for await (const chunk of this.store.get(key)) {
        if ((text += chunk.toString('latin1', 0, MARK_BYTES_MAX)).length >= MARK_BYTES_MAX) break;
      }
    } catch (error) {
      if (!(error instanceof ObjectStoreError && error.reason === 'missing')) throw error;
      throw this.refusal(`the store lacks ${key}, so it is not this cluster's: check object.store.url on this node`);
    }
    const token = /^token (\S+)/m.exec(text)?.[1];
    return token !== undefined && contentOf(token).toString('latin1') === text ? token : null;
  }

  private refusal(message: string): ObjectStoreError {
    this.trustedUntilMs = -Infinity;
    return new ObjectStoreError('denied', message);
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
    if (agreed === undefined) throw catalogAway();
    return agreed;
  }
}

/** With a checksum, so that a token which was damaged on its way is not taken for a twin's. */
function contentOf(token: string): Buffer {
  const checksum = createHash('sha256').update(token).digest('hex').slice(0, 8);
  return Buffer.concat([MARK, Buffer.from(`token ${token} ${checksum}\n`)]);
}

function catalogAway(): ObjectStoreError {
  return new ObjectStoreError('unavailable', 'the catalog of objects cannot be read');
}
