let last: Promise<unknown> = Promise.resolve();

/**
 * Runs slow cryptography one piece at a time. Node does it on the process's four pool threads, which also write the
 * journal, so a storm of logins must never hold more than one of them. Callers bound how much they queue.
 */
export function inCryptoLane<Result>(work: () => Promise<Result>): Promise<Result> {
  const result = last.then(work);
  last = result.catch(() => {});
  return result;
}
