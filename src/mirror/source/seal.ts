// Keeps a source's login out of the metadata store and its backups, under a key that only the nodes can derive.
import { createCipheriv, createDecipheriv, randomBytes, scrypt } from 'node:crypto';
import { promisify } from 'node:util';
import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import type { SourceAccess } from '../../control/mirror-records.js';
import { Refusal } from '../../control/refusal.js';
import { inCryptoLane } from '../../tenancy/crypto-lane.js';
import { SourceError } from './connection.js';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Slow, so that a backup is no quick way to test guesses at the cluster's secret. */
const derive = promisify<string, string, number, Buffer>(scrypt);

export class Seal {
  /** The first one seals. Any opens, since a single node's admin token goes along when it grows into a cluster. */
  private readonly secrets: readonly string[];
  private keys: Promise<Buffer[]> | undefined;

  constructor(
    settings: Settings,
    private readonly clusterId: string,
  ) {
    // The secret between the cores of a single node is new at every start.
    const shared = settings['etcd.endpoints'].length > 0 ? settings['cluster.secret'] : undefined;
    this.secrets = [shared, settings['admin.token']].filter((secret) => secret !== undefined);
  }

  /** The source as it may be stored. */
  async close(source: SourceAccess): Promise<SourceAccess | Refusal> {
    const { bootstrap, tls, sasl } = source;
    if (sasl === undefined && tls?.key === undefined) return source;
    const [key] = await this.deriveKeys();
    if (key === undefined)
      return new Refusal(
        ErrorCode.PolicyViolation,
        "A mirror's login is stored encrypted, which takes the same cluster.secret or admin.token on every node.",
      );
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, key, nonce).setAAD(destinationOf(source));
    const text = [cipher.update(JSON.stringify({ tls, sasl })), cipher.final()];
    const box = Buffer.concat([nonce, cipher.getAuthTag(), ...text]).toString('base64');
    return { bootstrap, tls: tls && { ca: tls.ca }, sealed: { version: 1, mechanism: sasl?.mechanism, box } };
  }

  /** Rejects with SourceError if this node lacks the key. A source that is not sealed is returned as it is. */
  async open(source: SourceAccess): Promise<SourceAccess> {
    if (source.sealed === undefined) return source;
    const box = Buffer.from(source.sealed.box, 'base64');
    for (const key of await this.deriveKeys()) {
      try {
        const decipher = createDecipheriv(CIPHER, key, box.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
        decipher.setAAD(destinationOf(source)).setAuthTag(box.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
        const text = Buffer.concat([decipher.update(box.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]);
        return { bootstrap: source.bootstrap, ...(JSON.parse(String(text)) as Pick<SourceAccess, 'tls' | 'sasl'>) };
      } catch {
        // It was sealed under another key.
      }
    }
    throw new SourceError(
      'the login was encrypted under another cluster.secret or admin token than this node has: give it again with "quorate mirror alter"',
    );
  }

  private deriveKeys(): Promise<Buffer[]> {
    const salt = `quorate mirror login ${this.clusterId}`;
    return (this.keys ??= Promise.all(
      this.secrets.map((secret) => inCryptoLane(() => derive(secret, salt, KEY_BYTES))),
    ));
  }
}

/** Authenticated with the login, so that whoever can write to the store cannot have it sent elsewhere. */
function destinationOf({ bootstrap }: SourceAccess): Buffer {
  return Buffer.from(JSON.stringify(bootstrap.map(({ host, port }) => [host, port])));
}
