import { printable } from './output.js';

const QUIET_MS = 1000;

export const POLL_MS = 500;

/** Goes to standard error, so that standard output stays fit for scripts. */
export function note(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

/** Gives a function that notes how far long work has come: only what is new, and at most once a second. */
export function progress(): (text: string) => void {
  let [shown, shownMs] = ['', -Infinity];
  return (text) => {
    if (text === shown || performance.now() - shownMs < QUIET_MS) return;
    [shown, shownMs] = [text, performance.now()];
    note(text);
  };
}
