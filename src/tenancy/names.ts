// What tenants, users and passwords may be. Each check returns what is wrong, if anything is.
import { WILDCARD } from './acl.js';
import { ANONYMOUS, OPERATOR_NAME } from './principal.js';

const USER_NAME_LENGTH_MAX = 255;
export const PASSWORD_BYTES_MAX = 1024;

/** Dots alone cannot be part of a URL's path. */
const RESERVED_USER_NAMES: ReadonlySet<string> = new Set([ANONYMOUS.user, OPERATOR_NAME, WILDCARD, '.', '..']);

export function checkTenantName(name: string): string | undefined {
  if (/^[a-z0-9][a-z0-9._-]{0,62}$/.test(name)) return undefined;
  return "A tenant's name is 1 to 63 of a-z, 0-9, '.', '_' and '-', and starts with a letter or a digit.";
}

/** A certificate's name may hold a slash. In a name that is typed at a login, it would be read as ending a tenant's. */
export function checkUserName(name: string, isTyped: boolean): string | undefined {
  if (name === '' || name.length > USER_NAME_LENGTH_MAX)
    return `A user's name takes 1 to ${USER_NAME_LENGTH_MAX} characters.`;
  if (RESERVED_USER_NAMES.has(name)) return `The name "${name}" is reserved.`;
  if (/[\p{Cc}\p{Cs}]/u.test(name) || name !== name.trim())
    return "A user's name is text without control characters, and has no space at either end.";
  if (isTyped && name.includes('/')) return 'A user with a password or a bare name cannot have a slash in its name.';
  return undefined;
}

export function checkPassword(password: string): string | undefined {
  if (password === '' || Buffer.byteLength(password) > PASSWORD_BYTES_MAX)
    return `A password takes 1 to ${PASSWORD_BYTES_MAX} bytes.`;
  // PLAIN cannot carry a NUL.
  return /[\0\r\n\p{Cs}]/u.test(password) ? 'A password is one line of text, without a NUL.' : undefined;
}

/** A name as a message shows it: quoted, on one line, and no longer than a name can be. */
export function shown(name: string): string {
  return JSON.stringify(name.slice(0, USER_NAME_LENGTH_MAX));
}
