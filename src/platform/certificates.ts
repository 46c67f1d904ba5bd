// Reads PEM files into what TLS needs. Each error names the file and what is wrong with it.
import { constants, createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { createSecureContext, type SecureContext, type SecureContextOptions } from 'node:tls';
import type { Texts } from './reloaded.js';

export interface CertificateFiles {
  /** This side's certificate, then any intermediates. */
  readonly keystore: string | undefined;
  /** Its private key, if that is not in the keystore. */
  readonly key: string | undefined;
  readonly keyPassword: string | undefined;
  /** The authorities that the other side's certificate must come from. */
  readonly truststore: string | undefined;
}

export interface Certificates {
  readonly options: SecureContextOptions & { cert?: string; key?: string; ca?: string };
  readonly context: SecureContext;
  /** Of this side's certificate, in Unix time. */
  readonly expiresAtMs: number | undefined;
  readonly authorities: readonly X509Certificate[];
}

const PROTOCOL = {
  minVersion: 'TLSv1.2',
  // Without resumed sessions, every connection is checked against the authorities of today.
  secureOptions: constants.SSL_OP_NO_RENEGOTIATION | constants.SSL_OP_NO_TICKET,
  sessionIdContext: 'quorate',
} as const;

export function readCertificates(files: CertificateFiles, texts: Texts, nowMs: number): Certificates {
  const { keystore, truststore } = files;
  const own = keystore === undefined ? undefined : readOwn(keystore, files, texts, nowMs);
  const authorities = truststore === undefined ? [] : certificatesIn(truststore, texts);
  const options = {
    ...PROTOCOL,
    ...(own && { cert: own.cert, key: own.key }),
    ...(authorities.length > 0 && { ca: authorities.map(String).join('') }),
  };
  return { options, context: createSecureContext(options), expiresAtMs: own?.expiresAtMs, authorities };
}

function readOwn(
  keystore: string,
  { key: keyPath = keystore, keyPassword }: CertificateFiles,
  texts: Texts,
  nowMs: number,
) {
  const chain = certificatesIn(keystore, texts);
  const leaf = chain[0]!;
  const key = keyIn(keyPath, texts, keyPassword);
  if (!leaf.checkPrivateKey(key)) {
    throw new Error(`the key in ${keyPath} does not belong to the first certificate in ${keystore}`);
  }
  const expiresAtMs = Date.parse(leaf.validTo);
  if (expiresAtMs < nowMs) throw new Error(`the certificate in ${keystore} expired on ${leaf.validTo}`);
  return { cert: chain.map(String).join(''), key: String(key.export({ type: 'pkcs8', format: 'pem' })), expiresAtMs };
}

const PEM_BLOCK = /-----BEGIN ([A-Z\d ]+)-----(?:(?!-----)[^])*-----END \1-----/g;

/** Never empty. OpenSSL would take the blocks before a broken one for the whole file. */
function blocksIn(path: string, texts: Texts, kind: 'CERTIFICATE' | 'PRIVATE KEY'): string[] {
  // OpenSSL refuses indented lines, which is how a certificate comes out of a YAML file.
  const text = texts(path)
    .split(/\r\n?|\n/)
    .map((line) => line.trim())
    .join('\n');
  if (/-----[A-Z]/.test(text.replaceAll(PEM_BLOCK, ''))) throw new Error(`${path} has a PEM block that is cut short`);
  const blocks = [...text.matchAll(PEM_BLOCK)].filter(([, label]) => label!.endsWith(kind)).map(([block]) => block);
  if (blocks.length > 0) return blocks;
  const advice = !text.includes('-----BEGIN')
    ? 'JKS, PKCS #12, DER and UTF-16 files must be converted'
    : 'a keystore.location takes the certificate, and the matching key.location a key that is kept apart';
  throw new Error(`${path} holds no ${kind.toLowerCase()} in PEM form; ${advice}`);
}

function certificatesIn(path: string, texts: Texts): X509Certificate[] {
  return blocksIn(path, texts, 'CERTIFICATE').map((block, index) => {
    try {
      return new X509Certificate(block);
    } catch {
      throw new Error(`certificate ${index + 1} in ${path} is damaged`);
    }
  });
}

function keyIn(path: string, texts: Texts, password: string | undefined): KeyObject {
  const key = blocksIn(path, texts, 'PRIVATE KEY')[0]!;
  try {
    return createPrivateKey({ key, passphrase: password ?? '' });
  } catch {
    const problem = key.includes('ENCRYPTED') ? 'encrypted, and ssl.key.password does not open it' : 'damaged';
    throw new Error(`the private key in ${path} is ${problem}`);
  }
}

/**
 * The subject as Kafka's rules see it (RFC 2253), except that a comma within a value is written `\2C`. A comma then
 * always separates attributes, and no value can pose as another attribute to a rule.
 */
export function subjectOf({ subject = '' }: { subject?: string }): string {
  return subject.replaceAll(',', '2C').replaceAll(' + ', '+').split('\n').reverse().join(',');
}
