import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../../scripts/cluster/certificates.js';
import { readCertificates } from '../../platform/certificates.js';
import { EtcdConnection } from './etcd-connection.js';

const authority = new Authority();
const files = { keystore: undefined, key: undefined, keyPassword: undefined, truststore: 'ca' };

test.each([
  ['127.0.0.1', /reached as etcd.invalid/],
  ['127.0.0.2', /127.0.0.1 is not in/],
])(
  'at an IP address, a certificate for %s is checked against it, and it is not the server name',
  async (ip, outcome) => {
    const server = createSecureServer(authority.issue({ CN: 'etcd.invalid' }, { ip })).on('stream', (stream) => {
      const { servername } = stream.session!.socket as TLSSocket;
      stream.on('error', () => {});
      stream.respond({ 'grpc-status': 12, 'grpc-message': `reached as ${servername}` }, { endStream: true });
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const endpoint = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const connection = await EtcdConnection.open(
      endpoint,
      readCertificates(files, () => authority.ca, 0),
    );
    onTestFinished(() => {
      connection.close('the test is over');
      server.close();
    });

    await expect(connection.range({ key: Buffer.from('k') }, 30_000)).rejects.toThrow(outcome);
  },
);
