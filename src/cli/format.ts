// Figures for people, rounded. --json has them exactly.
const SIZE_UNITS = ['B', 'KB', 'MB', 'GB', 'TB', 'PB'];
const TIME_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const;

export function sizeText(bytes: number): string {
  const power = SIZE_UNITS.findLastIndex((_, at) => at === 0 || bytes >= 1000 ** at);
  return `${Number((bytes / 1000 ** power).toFixed(power === 0 ? 0 : 2))} ${SIZE_UNITS[power]}`;
}

export function rateText(bytesPerSecond: number): string {
  return `${sizeText(bytesPerSecond)}/s`;
}

/** Its two largest units, as in `1h 30m`. */
export function timeText(seconds: number): string {
  const whole = Math.round(seconds);
  const at = TIME_UNITS.findIndex(([, size]) => whole >= size);
  if (at === -1) return seconds > 0 ? '<1s' : '0s';
  const [[unit, size], next] = [TIME_UNITS[at]!, TIME_UNITS[at + 1]];
  const rest = next === undefined ? 0 : Math.floor((whole % size) / next[1]);
  return `${Math.floor(whole / size)}${unit}${rest > 0 ? ` ${rest}${next![0]}` : ''}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
