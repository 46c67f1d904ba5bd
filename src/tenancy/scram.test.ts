import fc from 'fast-check';
import { expect, test } from 'vitest';
import { inCryptoLane } from './crypto-lane.js';
import { LoginRefusal } from './login-refusal.js';
import { decoyCredential, PasswordChecker } from './passwords.js';
import { readBearer, readPlain, readScramFinal, readScramFirst } from './sasl-messages.js';
import { deriveCredential, isValidProof, serverSignature } from './scram.js';

const SHA_256 = 'SCRAM-SHA-256';
const bytes = (text: string) => Buffer.from(text);

test('the exchange in RFC 7677 is accepted and signed as there, and no other proof is', async () => {
  const salt = 'W22ZaJ0SNY7soEsUEjb6gQ==';
  const nonce = 'rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0';
  const credential = await deriveCredential(SHA_256, 'pencil', Buffer.from(salt, 'base64'), 4096);
  const first = readScramFirst(bytes('n,,n=user,r=rOprNGfwEbeRWgbNEkqO'));
  const final = bytes(`c=biws,r=${nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=`);
  const { unproved, proof } = readScramFinal(final, first, nonce);
  const transcript = `${first.bare},r=${nonce},s=${salt},i=4096,${unproved}`;

  expect(isValidProof(SHA_256, credential, transcript, proof)).toBe(true);
  expect(serverSignature(SHA_256, credential, transcript).toString('base64')).toBe(
    '6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=',
  );
  expect(isValidProof(SHA_256, credential, `${transcript} `, proof)).toBe(false);
  expect(isValidProof(SHA_256, credential, transcript, proof.subarray(1))).toBe(false);
});

test("a final message has the combined nonce, or old librdkafka's form of it, and the first one's header", () => {
  const first = readScramFirst(bytes('n,,n=a=2Cb=3D2C,r=abc,tokenauth=false'));
  const read = (text: string) => () => readScramFinal(bytes(`${text},p=AA==`), first, 'abcxyz');

  expect(first.login).toBe('a,b=2C');
  expect(read('c=biws,r=abcabcxyz')().unproved).toBe('c=biws,r=abcabcxyz');
  for (const text of ['c=biws,r=abc', 'c=biws,r=xabcxyz', 'c=biws,r=abcxyzz', 'c=eSws,r=abcxyz']) {
    expect(read(text)).toThrow(LoginRefusal);
  }
});

test('nobody can ask to act as another, or for what is not offered', () => {
  expect(readPlain(bytes('a\0a\0p'))).toEqual({ login: 'a', password: 'p' });
  expect(readBearer(bytes('n,"a=me,\u0001auth=Bearer t\u0001x=y\u0001\u0001'))).toEqual({
    token: 't',
    authorizationId: 'me',
  });
  for (const text of ['b\0a\0p', '\0a\0', '\0\0p', '\0a\0p\0'])
    expect(() => readPlain(bytes(text))).toThrow(LoginRefusal);
  for (const text of ['n,a=b,n=a,r=x', 'p=tls-unique,,n=a,r=x', 'n,,m=x,n=a,r=x', 'n,,n=a=b,r=x']) {
    expect(() => readScramFirst(bytes(text))).toThrow(LoginRefusal);
  }
});

test('any message is either read, or refused without being quoted', () => {
  const first = readScramFirst(bytes('n,,n=a,r=x'));
  const readers = [readPlain, readScramFirst, readBearer, (message: Buffer) => readScramFinal(message, first, 'x')];
  const pieces = [
    'n,,',
    'n=',
    ',r=',
    'x',
    'c=biws',
    ',p=',
    '\0',
    '\u0001',
    'auth=Bearer ',
    '=',
    ',',
    'hunter2',
    '\u00ff',
  ];
  const property = fc.property(fc.array(fc.constantFrom(...pieces)), fc.constantFrom(...readers), (chosen, read) => {
    try {
      read(Buffer.from(chosen.join(''), 'latin1'));
      return true;
    } catch (error) {
      return error instanceof LoginRefusal && !error.message.includes('hunter2');
    }
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a decoy looks like a credential, and depends on the key, the mechanism and the name alone', async () => {
  const decoy = decoyCredential('key', SHA_256, 'a');
  const real = await deriveCredential(SHA_256, 'p', Buffer.from(decoy.salt, 'base64'), decoy.iterations);
  const others = [
    decoyCredential('other', SHA_256, 'a'),
    decoyCredential('key', 'SCRAM-SHA-512', 'a'),
    decoyCredential('key', SHA_256, 'b'),
  ];

  expect(atob(decoy.salt)).toMatch(/^[\da-z]{23,26}$/);
  expect(decoy.storedKey).toHaveLength(real.storedKey.length);
  expect(decoyCredential('key', SHA_256, 'a')).toEqual(decoy);
  expect(others.map(({ salt }) => salt)).not.toContain(decoy.salt);
});

/** Keeps the lane busy until the result is called. */
function blockLane(): () => void {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  void inCryptoLane(() => released);
  return release;
}

test('a password that was right needs no hash again, unlike a wrong one or one for a new credential', async () => {
  const checker = new PasswordChecker();
  const credential = await deriveCredential(SHA_256, 'right', bytes('salt'), 4096);
  const changed = await deriveCredential(SHA_256, 'new', bytes('salt'), 4096);
  const fits = (password: string, of = credential) => checker.fits(SHA_256, of, password, { host: 'a' });
  expect(await fits('right')).toBe(true);

  const release = blockLane();
  const hashed = [fits('wrong'), fits('right', changed)];
  expect(await Promise.race([...hashed, fits('right')])).toBe(true);
  release();
  expect(await Promise.all(hashed)).toEqual([false, false]);
});

test('the lane runs one piece at a time, hosts take turns, and withdrawn or failed work holds nobody up', async () => {
  const events: string[] = [];
  const run = (name: string, signal?: AbortSignal) => {
    const work = async () => {
      events.push(name);
      await new Promise((resolve) => setImmediate(resolve));
      events.push('end');
      if (name === 'a2') throw new Error('failed');
    };
    return inCryptoLane(work, { host: name[0]!, signal }).catch(() => name);
  };
  const gone = new AbortController();
  const release = blockLane();
  const outcomes = [run('a1'), run('a2'), run('a3'), run('c1', gone.signal), run('b1'), run('b2', gone.signal)];
  gone.abort();
  release();

  expect((await Promise.all(outcomes)).filter(Boolean)).toEqual(['a2', 'c1', 'b2']);
  expect(events.join(' ')).toBe('a1 end b1 end a2 end a3 end');
});
