// Makes certificates for the tests and the benchmark. Node can read X.509 but not write it, so this writes the DER.
import { generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LOOPBACK } from './ports.js';

const DAY_MS = 86_400_000;

function der(tag: number, ...contents: Buffer[]): Buffer {
  const body = Buffer.concat(contents);
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

const hex = (digits: string) => Buffer.from(digits, 'hex');
const sequence = (...items: Buffer[]) => der(0x30, ...items);
const objectId = (digits: string) => der(0x06, hex(digits));
const time = (ms: number) => der(0x17, Buffer.from(new Date(ms).toISOString().replaceAll(/^..|[-:T]|\.\d+/g, '')));
const extension = (id: string, value: Buffer) => sequence(objectId(id), der(0x04, value));

const VERSION_3 = der(0xa0, der(0x02, hex('02')));
const ECDSA_WITH_SHA256 = sequence(objectId('2a8648ce3d040302'));
const IS_AUTHORITY = extension('551d13', sequence(der(0x01, hex('ff'))));
const ATTRIBUTE_IDS = { CN: '550403', O: '55040a', OU: '55040b' };

/** In the order in which a subject is written, as in `CN=alice,OU=acme`. */
export type Subject = Partial<Record<keyof typeof ATTRIBUTE_IDS, string>>;

function nameOf(subject: Subject): Buffer {
  const attributes = Object.entries(subject).map(([type, value]) =>
    der(0x31, sequence(objectId(ATTRIBUTE_IDS[type as keyof Subject]), der(0x0c, Buffer.from(value)))),
  );
  return sequence(...attributes.reverse());
}

/** Both in PEM form, under the names that `tls.connect` takes. */
export interface Issued {
  cert: string;
  key: string;
}

const newKeys = () => generateKeyPairSync('ec', { namedCurve: 'P-256' });

export class Authority {
  /** Its own certificate, in PEM form. */
  readonly ca: string;
  readonly #keys = newKeys();
  readonly #name: Buffer;

  constructor(name = 'test authority') {
    this.#name = nameOf({ CN: name });
    this.ca = this.#certify(this.#name, this.#keys.publicKey, IS_AUTHORITY, 30);
  }

  /** `ip` is the IPv4 address that a server with this certificate may have. */
  issue(subject: Subject, { ip = LOOPBACK, validDays = 30 } = {}): Issued {
    const { publicKey, privateKey } = newKeys();
    const address = extension('551d11', sequence(der(0x87, Buffer.from(ip.split('.').map(Number)))));
    return {
      cert: this.#certify(nameOf(subject), publicKey, address, validDays),
      key: String(privateKey.export({ type: 'pkcs8', format: 'pem' })),
    };
  }

  /** Writes a new keystore and this authority's truststore, and resolves to their paths. */
  async writeStores(directory: string, name: string, subject: Subject = { CN: name }) {
    const { cert, key } = this.issue(subject);
    const [keystore, truststore] = [join(directory, `${name}.pem`), join(directory, `${name}-trust.pem`)];
    await writeFile(keystore, key + cert);
    await writeFile(truststore, this.ca);
    return { keystore, truststore };
  }

  #certify(subject: Buffer, publicKey: KeyObject, onlyExtension: Buffer, validDays: number): string {
    const signed = sequence(
      VERSION_3,
      der(0x02, hex('01'), randomBytes(8)),
      ECDSA_WITH_SHA256,
      this.#name,
      sequence(time(Date.now() - 30 * DAY_MS), time(Date.now() + validDays * DAY_MS)),
      subject,
      publicKey.export({ type: 'spki', format: 'der' }),
      der(0xa3, sequence(onlyExtension)),
    );
    const signature = der(0x03, hex('00'), sign('sha256', signed, this.#keys.privateKey));
    return new X509Certificate(sequence(signed, ECDSA_WITH_SHA256, signature)).toString();
  }
}
