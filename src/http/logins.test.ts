import type { IncomingMessage } from 'node:http';
import { expect, test, vi } from 'vitest';
import { defaultSettings } from '../config/settings.js';
import { ManualClock } from '../platform/testing/manual-clock.js';
import type { Authenticator } from '../service/authentication.js';
import { LoginRefusal } from '../tenancy/login-refusal.js';
import { CHECKS_PER_HOST_MAX, Logins } from './logins.js';
import { serverOptions } from './testing/server-options.js';

test("a host's failures are bounded, and hold up neither other hosts nor its proven connections", async () => {
  const clock = new ManualClock();
  const logins = new Logins({ ...serverOptions(), settings: defaultSettings(), clock });
  const ann = { tenant: 'acme', user: 'ann' };
  const byPassword = vi.fn((_login: string, password: string) =>
    password === 'right' ? Promise.resolve(ann) : Promise.reject(new LoginRefusal('wrong_password', 'wrong')),
  );
  const attempt = (password: string, socket = { remoteAddress: '10.0.0.1' }) => {
    const headers = { authorization: `Basic ${btoa(`acme/ann:${password}`)}` };
    return logins.identify({ socket, headers } as IncomingMessage, { byPassword } as unknown as Authenticator);
  };
  const proven = { remoteAddress: '10.0.0.1' };
  expect(await attempt('right', proven)).toBe(ann);

  const failures = Array.from({ length: 2 * CHECKS_PER_HOST_MAX }, (_, at) => attempt(`guess ${at >> 1}`));
  expect(await attempt('one more')).toBe('crowded');
  expect(byPassword).toHaveBeenCalledTimes(1 + CHECKS_PER_HOST_MAX);
  expect(await attempt('right', proven)).toBe(ann);
  expect(await attempt('right', { remoteAddress: '10.0.0.2' })).toBe(ann);
  expect(await attempt('right')).toBe('crowded');

  await clock.advance(100);
  expect((await Promise.all(failures)).every((outcome) => outcome instanceof LoginRefusal)).toBe(true);
  expect(await attempt('right')).toBe(ann);
});
