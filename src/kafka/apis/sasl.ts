import { ErrorCode } from '../../../wire/errors.js';
import { SaslAuthenticate } from '../../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../../wire/generated/sasl-handshake.js';
import { defineApi } from '../api.js';
import { NO_LOGIN_UNDER_WAY } from '../login.js';

export const saslHandshake = defineApi(
  SaslHandshake,
  ({ mechanism }, { login, version }) =>
    login?.handshake(mechanism, version) ?? { errorCode: ErrorCode.IllegalSaslState },
);

export const saslAuthenticate = defineApi(
  SaslAuthenticate,
  ({ authBytes }, { login }) => login?.authenticate(authBytes) ?? NO_LOGIN_UNDER_WAY,
);
