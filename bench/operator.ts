import { administer } from '../compat-tests/support/administer.js';

/** Calls a /v1/ route with the admin token, and throws unless it succeeds. */
export async function operate(...call: Parameters<typeof administer>): Promise<void> {
  const response = await administer(...call);
  const text = await response.text();
  if (!response.ok) throw new Error(`${call[1]} ${call[2]}: ${text}`);
}
