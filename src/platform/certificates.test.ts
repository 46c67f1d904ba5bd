import { createPrivateKey, X509Certificate } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../scripts/cluster/certificates.js';
import { readCertificates, subjectOf } from './certificates.js';
import { Reloaded } from './reloaded.js';

const authority = new Authority();
const { cert, key } = authority.issue({ CN: 'node' });
const other = authority.issue({ CN: 'node' }, { validDays: -1 });
const encrypted = String(
  createPrivateKey(key).export({ type: 'pkcs8', format: 'pem', cipher: 'aes-128-cbc', passphrase: 'open' }),
);

function read(text: string, keyPassword?: string) {
  return readCertificates(
    { keystore: 'k.pem', key: undefined, keyPassword, truststore: undefined },
    () => text,
    Date.now(),
  );
}

test('a keystore may have comments, its key first or last, an encrypted key, and a chain', () => {
  expect(read(`Bag Attributes\n${encrypted}${cert}${authority.ca}`, 'open').options).toMatchObject({
    key,
    cert: cert + authority.ca,
  });
  expect(read((cert + key).replaceAll('\n', '\r\n')).expiresAtMs).toBeGreaterThan(Date.now());
});

test.each([
  ['indented', (cert + key).replaceAll(/^/gm, '    ')],
  ['with lone carriage returns', (cert + key).replaceAll('\n', '\r')],
  ['with a ruled comment', `# ---------- node ----------\n${cert}${key}`],
])('a keystore is read %s', (_, text) => {
  expect(read(text).options).toMatchObject({ key, cert });
});

test.each([
  ['holds no certificate in PEM form', ''],
  ['the matching key.location', cert],
  ['cut short', key + cert + authority.ca.slice(0, 200)],
  ['certificate 1 in k.pem is damaged', key + cert.replace('MII', 'AAA')],
  ['does not belong', other.key + cert],
  ['expired on', other.key + other.cert],
  ['ssl.key.password does not open it', encrypted + cert],
])('a keystore is refused: %s', (message, text) => {
  expect(() => read(text)).toThrow(message);
});

test('no value in a subject can pose as another attribute', () => {
  const issued = authority.issue({ CN: 'ann,OU=other', OU: 'é + \n', O: 'x' });
  expect(subjectOf(new X509Certificate(issued.cert))).toBe(String.raw`CN=ann\2COU=other,OU=é \+ \0A,O=x`);
});

test('changed files count once they have settled, and those of no use are reported once and left', async () => {
  const directory = await mkdtemp(join(tmpdir(), 'reloaded-'));
  onTestFinished(() => rm(directory, { recursive: true }));
  const path = join(directory, 'file');
  await writeFile(path, '\uFEFF[1]');
  const loaded = await Reloaded.open([path], (texts): unknown => JSON.parse(texts(path)));
  const review = async (text?: string) => {
    if (text !== undefined) await writeFile(path, text);
    return [await loaded.review().catch(() => 'refused'), loaded.current];
  };

  expect([await review(), await review('[2'), await review('[2]'), await review()]).toEqual([
    [false, [1]],
    [false, [1]],
    [false, [1]],
    [true, [2]],
  ]);
  expect([await review('[3'), await review(), await review()]).toEqual([
    [false, [2]],
    ['refused', [2]],
    [false, [2]],
  ]);
  await rm(path);
  expect([await review(), await review()]).toEqual([
    [false, [2]],
    ['refused', [2]],
  ]);
  expect([await review('[4]'), await review()]).toEqual([
    [false, [2]],
    [true, [4]],
  ]);
});
