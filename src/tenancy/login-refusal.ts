/** These are no fault of the client's. It is hung up on, and so tries again, which it would not after an error code. */
const PASSING = ['lease_expired', 'no_token_keys'] as const;

/** Each is a label of `quorate_failed_logins_total`. */
export type RefusalReason =
  | (typeof PASSING)[number]
  | 'tls_handshake'
  | 'unknown_mechanism'
  | 'out_of_order'
  | 'malformed'
  | 'unknown_user'
  | 'wrong_password'
  | 'bad_token'
  | 'changed_identity';

/** The message is for the log, and holds nothing that the client may have meant as a secret. */
export class LoginRefusal extends Error {
  constructor(
    readonly reason: RefusalReason,
    message: string,
    /** Only one that exists, so that strangers cannot invent labels. */
    readonly tenant = '',
  ) {
    super(message);
  }

  get isPassing(): boolean {
    return PASSING.some((reason) => reason === this.reason);
  }

  /** Whether the message could tell a client which users or tenants exist. */
  get isConfidential(): boolean {
    return this.reason === 'unknown_user' || this.reason === 'wrong_password';
  }
}
