import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

// Below the ephemeral range (from 32768), so no outgoing connection takes a port while its server is being restarted.
const PORT_MIN = 20_000;
const PORT_MAX = 32_000;
const ATTEMPTS_MAX = 1000;

/**
 * A TCP port that stays ours until this process ends, whether or not anything listens on it. Callers in all
 * processes agree through the UDP port of the same number, which the kernel gives to one of them and takes back at exit.
 * With a `count`, it is the first of that many consecutive ones.
 */
export async function freePort(count = 1): Promise<number> {
  for (let attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
    const port = randomInt(PORT_MIN, PORT_MAX);
    let next = port;
    while (next < port + count && (await claimUdp(next)) && (await canListen(next))) next++;
    if (next === port + count) return port;
  }
  throw new Error(`no free port between ${PORT_MIN} and ${PORT_MAX} after ${ATTEMPTS_MAX} attempts`);
}

function claimUdp(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = createSocket('udp4').unref();
    socket.once('error', () => socket.close(() => resolve(false)));
    socket.bind({ port, address: LOOPBACK, exclusive: true }, () => resolve(true));
  });
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer();
    server.once('error', () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}

export type SecuredScheme = 'ssl' | 'sasl_plaintext' | 'sasl_ssl';

/** A free host:port for each scheme, which is the first of `count` consecutive ones. */
export async function freeAddresses(
  schemes: readonly SecuredScheme[] = [],
  count = 1,
): Promise<Map<SecuredScheme, string>> {
  const addresses = new Map<SecuredScheme, string>();
  for (const scheme of schemes) addresses.set(scheme, `${LOOPBACK}:${await freePort(count)}`);
  return addresses;
}
