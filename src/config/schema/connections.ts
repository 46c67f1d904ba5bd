import { keyUrl } from '../address.js';
import { define, optional, path, text, timerDelay } from '../definition.js';
import { principalRules } from '../principal-rules.js';
import { duration, HOUR_MS, INT_MAX, integer, KiB, LONG_MAX, MiB, size } from '../quantities.js';
import { boolean, listOf, oneOf, secret } from '../values.js';

/** TLS, logins, and the pace at which tenants are served. */
export const CONNECTION_SETTINGS = {
  'ssl.keystore.location': optional(path, "PEM file with this node's certificate, any intermediates, and its key."),
  'ssl.key.location': optional(path, 'PEM file with the private key, if that is not in the keystore.'),
  'ssl.key.password': optional(secret, "Opens any of this node's private keys that are encrypted."),
  'ssl.truststore.location': optional(path, "PEM file with the authorities that sign clients' certificates."),
  'ssl.client.auth': define(
    oneOf('none', 'requested', 'required'),
    'none',
    'Whether clients of an ssl listener show a certificate. Those that show none are anonymous.',
  ),
  'ssl.principal.mapping.rules': define(principalRules, 'DEFAULT', "Turns a certificate's subject into a login."),
  'http.ssl.enable': define(boolean, false, 'Serves HTTPS in place of HTTP, with ssl.keystore.location.'),
  'sasl.enabled.mechanisms': define(
    listOf(oneOf('PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER'), 1),
    ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'],
    'How clients of a SASL listener may log in.',
  ),
  'sasl.oauthbearer.jwks.endpoint.url': optional(keyUrl, 'Where the public keys that sign tokens are.'),
  'sasl.oauthbearer.jwks.endpoint.refresh.ms': define(
    duration(10_000, INT_MAX),
    HOUR_MS,
    'How often those keys are fetched again. A file is read whenever it changes.',
  ),
  'sasl.oauthbearer.expected.issuer': optional(text, 'What the iss claim of a token must be.'),
  'sasl.oauthbearer.expected.audience': define(listOf(text, 0), [], 'The aud claim of a token must hold one of these.'),
  'sasl.oauthbearer.sub.claim.name': define(text, 'sub', 'The claim that names the user.'),
  'sasl.oauthbearer.tenant.claim.name': optional(
    text,
    'The claim that names the tenant. Unset, the user is a bare name.',
  ),
  'sasl.oauthbearer.clock.skew.seconds': define(
    integer(0, 3600),
    30,
    "How far the issuer's clock may differ from ours.",
  ),
  'sasl.server.max.receive.size': define(size(KiB, MiB), 64 * KiB, 'Largest request before a login.'),
  'connections.max.login.ms': define(timerDelay, 10_000, 'Time that a new connection has for TLS and its login.'),
  'max.unauthenticated.connections': define(
    integer(1, INT_MAX),
    2048,
    'Most connections to one core that have yet to log in. One more closes the oldest of the host that has most.',
  ),
  'scheduler.pace.min.percent': define(
    integer(1, 100),
    4,
    "Least part of a core's time that busy tenants keep while they delay quiet ones. With 100 they never rest.",
  ),
  'scheduler.slack.ms': define(
    duration(0, 10_000),
    2,
    "Busy tenants are slowed when a quiet one's writes take this much more than twice their usual time.",
  ),
  'connection.failed.authentication.delay.ms': define(
    duration(0, 5000),
    100,
    'Least time before a failed login is answered.',
  ),
  'connections.max.reauth.ms': define(
    duration(0, LONG_MAX),
    0,
    'Time after which a SASL connection must log in again. With 0, only when its token expires.',
  ),
};
