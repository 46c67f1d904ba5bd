import { SCRAM_MECHANISMS, type ScramMechanism } from '../tenancy/credentials.js';

export const SCRAM_CODES = { 'SCRAM-SHA-256': 1, 'SCRAM-SHA-512': 2 } as const;

export function mechanismOf(code: number): ScramMechanism | undefined {
  return SCRAM_MECHANISMS.find((mechanism) => SCRAM_CODES[mechanism] === code);
}
