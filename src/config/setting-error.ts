/** A setting or topic config that cannot be used. The message is one line, written for whoever set it. */
export class SettingError extends Error {
  override readonly name = 'SettingError';
}

const QUOTED_LENGTH_MAX = 100;

/** Users' text as a message shows it: short, on one line, and without the password that a URL may carry. */
export function quote(text: string): string {
  const shown = text.replace(/^(\w+:\/\/)?.*@/s, '$1***@');
  return JSON.stringify(shown.length > QUOTED_LENGTH_MAX ? `${shown.slice(0, QUOTED_LENGTH_MAX)}...` : shown);
}

/** As `quote`, for the messages that follow Kafka's wording, which has no quotation marks. */
export function bare(text: string): string {
  return quote(text).slice(1, -1);
}
