import { ErrorCode } from '../../wire/errors.js';

/** Clients from before `ProducerFenced` know a fenced producer by its epoch. */
export function fencedAs(errorCode: ErrorCode, knowsProducerFenced: boolean): ErrorCode {
  return errorCode === ErrorCode.ProducerFenced && !knowsProducerFenced ? ErrorCode.InvalidProducerEpoch : errorCode;
}

export function abortableAs(errorCode: ErrorCode, knowsAbortable: boolean): ErrorCode {
  return errorCode === ErrorCode.TransactionAbortable && !knowsAbortable ? ErrorCode.InvalidTxnState : errorCode;
}
