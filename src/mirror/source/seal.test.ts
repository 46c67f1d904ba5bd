import { expect, test } from 'vitest';
import { defaultSettings, type Settings } from '../../config/settings.js';
import type { SourceAccess } from '../../control/mirror-records.js';
import { Refusal } from '../../control/refusal.js';
import { Seal } from './seal.js';

const SOURCE: SourceAccess = {
  bootstrap: [{ host: 'kafka', port: 9093 }],
  tls: { ca: 'authority', cert: 'certificate', key: 'hush-key' },
  sasl: { mechanism: 'PLAIN', username: 'ann', password: 'hush-pä' },
};
const ETCD = { 'etcd.endpoints': ['http://127.0.0.1:1'] };
const sealOf = (settings: Partial<Settings>, clusterId = 'c') => new Seal(defaultSettings(settings), clusterId);
const stored = async (seal: Seal) => JSON.parse(JSON.stringify(await seal.close(SOURCE))) as SourceAccess;

test('a login opens only with its secret, in its cluster, and for its address', async () => {
  const settings = { ...ETCD, 'cluster.secret': 'one' };
  const seal = sealOf({ ...settings, 'admin.token': "this node's" });
  const sealed = await stored(seal);
  expect(JSON.stringify(sealed) + Buffer.from(sealed.sealed!.box, 'base64').toString('latin1')).not.toContain('hush');
  expect((await stored(seal)).sealed!.box).not.toBe(sealed.sealed!.box);
  expect(await sealOf(settings).open(sealed)).toEqual(SOURCE);
  const refused = [
    () => sealOf({ ...ETCD, 'cluster.secret': 'two' }).open(sealed),
    () => sealOf(settings, 'another').open(sealed),
    () => seal.open({ ...sealed, bootstrap: [{ host: 'elsewhere', port: 9093 }] }),
    () => seal.open({ ...sealed, sealed: { ...sealed.sealed!, box: 'AAAA' } }),
  ];
  for (const open of refused) await expect(open()).rejects.toThrow('quorate mirror alter');
});

test("a single node's login outlasts a restart of several cores, and growing with the admin token", async () => {
  const token = { 'admin.token': 'token' };
  const sealed = await stored(sealOf({ ...token, 'cluster.secret': 'of one start' }));
  for (const later of [{ 'cluster.secret': 'of the next' }, { ...ETCD, 'cluster.secret': 'new' }, ETCD])
    expect(await sealOf({ ...token, ...later }).open(sealed)).toEqual(SOURCE);
});

test('a cluster that shares no secret stores no login, but uses one that was stored as given', async () => {
  const seal = sealOf(ETCD);
  expect(await seal.close(SOURCE)).toBeInstanceOf(Refusal);
  const anonymous = { bootstrap: SOURCE.bootstrap, tls: { ca: 'authority' } };
  expect(await seal.close(anonymous)).toBe(anonymous);
  expect(await seal.open(SOURCE)).toBe(SOURCE);
});
