import { ApiVersions } from '../../../../wire/generated/api-versions.js';
import { FindCoordinator } from '../../../../wire/generated/find-coordinator.js';
import { SaslAuthenticate } from '../../../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../../../wire/generated/sasl-handshake.js';
import { story } from '../session.js';

export const SASL_USER = { name: 'sasl-user', password: 'sesame' };
const { name, password } = SASL_USER;
const PLAIN = { mechanism: 'PLAIN' };
const RIGHT = { authBytes: Buffer.from(`\0${name}\0${password}`) };

export const SASL_OUT_OF_PLACE = story(
  'SASL is out of place on a plaintext listener',
  [SaslHandshake, SaslAuthenticate],
  async (s) => {
    await s.send('handshake', SaslHandshake, PLAIN);
    await s.send('authenticate', SaslAuthenticate, RIGHT);
  },
);

/** For a listener that offers PLAIN alone. Each case has its own connection, as most of them end it. */
export const SASL_STORIES = [
  story('SaslHandshake names the mechanisms', [SaslHandshake], async (s) => {
    for (const mechanism of ['PLAIN', 'plain', 'SCRAM-SHA-256', ''])
      await s.send(`mechanism "${mechanism}"`, SaslHandshake, { mechanism }, { on: mechanism });
  }),

  story('SaslAuthenticate takes only the right password, after a handshake', [SaslAuthenticate], async (s) => {
    const attempt = async (on: string, text: string) => {
      await s.send(`${on}, handshake`, SaslHandshake, PLAIN, { on });
      await s.send(on, SaslAuthenticate, { authBytes: Buffer.from(text) }, { on });
    };
    await attempt('a wrong password', `\0${name}\0wrong`);
    await attempt('an unknown user', `\0nobody\0${password}`);
    await attempt('as another', `other\0${name}\0${password}`);
    await attempt('no password', `\0${name}\0`);
    await attempt('nothing', '');
    await attempt('as itself', `${name}\0${name}\0${password}`);
    await attempt('right', String(RIGHT.authBytes));
    await s.send('once more', SaslAuthenticate, RIGHT, { on: 'right' });
    await s.send('another handshake', SaslHandshake, PLAIN, { on: 'right' });

    await s.send('without a handshake', SaslAuthenticate, RIGHT, { on: 'hasty' });
    await s.send('the first handshake', SaslHandshake, PLAIN, { on: 'twice' });
    await s.send('a second handshake', SaslHandshake, PLAIN, { on: 'twice' });
    await s.send('plain', ApiVersions, {}, { on: 'stranger', version: 0 });
    await s.send('before a login', FindCoordinator, { coordinatorKeys: ['a'] }, { on: 'stranger' });
  }),
];
