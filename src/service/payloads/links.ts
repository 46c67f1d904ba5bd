import { createHmac, timingSafeEqual } from 'node:crypto';
import { decodeReference, encodeReference, type Reference, REFERENCE_BYTES } from '../../../wire/references.js';
import { assert } from '../../platform/assert.js';
import type { Clock } from '../../platform/clock.js';
import type { Principal } from '../../tenancy/principal.js';

export const LINK_PATH = '/payloads/';
const METHODS = ['GET', 'PUT'] as const;
const SIGNATURE_BYTES = 32;
const EXPIRY_BYTES = 6;
const REFERENCE_AT = 1 + EXPIRY_BYTES;

/** The right to make one kind of request for one object. For an upload, the reference names the session. */
export interface Grant {
  readonly method: (typeof METHODS)[number];
  readonly tenant: string;
  readonly reference: Reference;
  readonly expiresMs: number;
}

/** What a reader gets in place of a value. */
export interface PayloadLink {
  readonly sizeBytes: number;
  readonly sha256: string;
  readonly url: string;
  readonly expiresAt: string;
}

export type Describe = (reference: Reference) => PayloadLink;

export interface LinkParts {
  /** A secret that all nodes share, and keep across restarts. */
  readonly findSecret: () => Promise<string>;
  readonly validMs: number;
  readonly clock: Clock;
}

/** Makes and checks URLs that carry their own authority, so that any node can serve one without a login. */
export class Links {
  private key: Promise<Buffer> | undefined;

  constructor(private readonly parts: LinkParts) {}

  /** Makes the secret before any reader needs it, as the metadata store may be away by then. */
  prepare(): void {
    this.findKey().catch(() => undefined);
  }

  async signer({ origin = '' }: Principal): Promise<(grant: Grant) => string> {
    const key = await this.findKey();
    return ({ method, tenant, reference, expiresMs }) => {
      const start = Buffer.alloc(REFERENCE_AT, METHODS.indexOf(method));
      start.writeUIntBE(expiresMs, 1, EXPIRY_BYTES);
      const text = Buffer.concat([start, encodeReference(reference), Buffer.from(tenant)]);
      return origin + LINK_PATH + Buffer.concat([text, sign(key, text)]).toString('base64url');
    };
  }

  /** Only for references that the caller has read from its tenant's logs. The secret is looked up only if `isNeeded`. */
  async describer(principal: Principal, isNeeded = true): Promise<Describe> {
    const { tenant } = principal;
    const urlFor = isNeeded ? await this.signer(principal) : undefined;
    const expiresMs = this.parts.clock.wallMs() + this.parts.validMs;
    const expiresAt = new Date(expiresMs).toISOString();
    return (reference) => {
      assert(urlFor !== undefined, 'a reference was not expected');
      const { sizeBytes, sha256 } = reference;
      return { sizeBytes, sha256, url: urlFor({ method: 'GET', tenant, reference, expiresMs }), expiresAt };
    };
  }

  /** Undefined unless a node of this cluster made it, and it has not expired. */
  async open(token: string): Promise<Grant | undefined> {
    const bytes = Buffer.from(token, 'base64url');
    if (bytes.length <= REFERENCE_AT + REFERENCE_BYTES + SIGNATURE_BYTES) return undefined;
    const text = bytes.subarray(0, -SIGNATURE_BYTES);
    if (!timingSafeEqual(sign(await this.findKey(), text), bytes.subarray(-SIGNATURE_BYTES))) return undefined;
    const expiresMs = text.readUIntBE(1, EXPIRY_BYTES);
    if (this.parts.clock.wallMs() >= expiresMs) return undefined;
    const tenant = text.toString('utf8', REFERENCE_AT + REFERENCE_BYTES);
    return { method: METHODS[text[0]!]!, tenant, reference: decodeReference(text.subarray(REFERENCE_AT)), expiresMs };
  }

  /** The secret has other uses, whose results clients see, so none of them may ever equal this key. */
  private findKey(): Promise<Buffer> {
    return (this.key ??= this.parts.findSecret().then((secret) => sign('payload links', Buffer.from(secret))));
  }
}

function sign(key: Buffer | string, text: Buffer): Buffer {
  return createHmac('sha256', key).update(text).digest();
}
