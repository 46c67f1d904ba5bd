import { InvalidArgumentError } from 'commander';

export function listOf(allowed: readonly string[]): (text: string) => string[] {
  return (text) => {
    const items = text.split(',');
    if (items.every((item) => allowed.includes(item))) return items;
    throw new InvalidArgumentError(`Choose from ${allowed.join(', ')}.`);
  };
}

export function numberFrom(min: number, max: number): (text: string) => number {
  return (text) => {
    const value = Number(text);
    if (value >= min && value <= max) return value;
    throw new InvalidArgumentError(`It must be a number from ${min} to ${max}.`);
  };
}
