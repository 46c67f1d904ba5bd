import { pino, type Logger } from 'pino';

export type { Logger };

/** JSON lines on stdout, written synchronously so that the last words before a crash are not lost. */
export function createLogger(level: string): Logger {
  return pino({
    level,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  });
}

export const silentLogger: Logger = pino({ level: 'silent' }, { write: () => {} });
