import type { ErrorCode } from '../../wire/errors.js';

/** Why an operation was not carried out, in a form that can go to the client. It is returned, never thrown. */
export class Refusal {
  constructor(
    readonly errorCode: ErrorCode,
    readonly message: string,
  ) {}
}
