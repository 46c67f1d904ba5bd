import { expect } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { SaslAuthenticate } from '../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../wire/generated/sasl-handshake.js';
import type { Exercise } from './exercises.js';

const REFUSED = { errorCode: ErrorCode.IllegalSaslState };

/** The fixture's connection has no login to make. authentication.test.ts and the differential test have those that do. */
export const SASL_EXERCISES: Exercise[] = [
  {
    api: SaslHandshake,
    async run(version, { client }) {
      expect(await client.send(SaslHandshake, version, { mechanism: 'PLAIN' })).toMatchObject(REFUSED);
    },
  },
  {
    api: SaslAuthenticate,
    async run(version, { client }) {
      expect(await client.send(SaslAuthenticate, version, { authBytes: Buffer.from('\0a\0b') })).toMatchObject(REFUSED);
    },
  },
];
