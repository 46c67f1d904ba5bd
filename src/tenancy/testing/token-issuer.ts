import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { type JWTPayload, SignJWT } from 'jose';

/** An identity provider with one key. */
export class TokenIssuer {
  /** Apart from where the keys are. */
  static readonly SETTINGS = {
    'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
    'sasl.oauthbearer.expected.issuer': 'the issuer',
    'sasl.oauthbearer.expected.audience': 'brokers',
    'sasl.oauthbearer.tenant.claim.name': 'team',
  };
  private readonly keys = generateKeyPairSync('ec', { namedCurve: 'P-256' });

  constructor(readonly keyId: string = randomUUID()) {}

  get keySet(): string {
    return JSON.stringify({ keys: [{ ...this.keys.publicKey.export({ format: 'jwk' }), kid: this.keyId }] });
  }

  sign(claims: JWTPayload): Promise<string> {
    const usual = { iss: 'the issuer', aud: 'brokers', exp: Math.floor(Date.now() / 1000) + 3600 };
    return new SignJWT({ ...usual, ...claims })
      .setProtectedHeader({ alg: 'ES256', kid: this.keyId })
      .sign(this.keys.privateKey);
  }
}
