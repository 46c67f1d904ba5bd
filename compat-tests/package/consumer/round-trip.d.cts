import type { SASLOptions } from 'kafkajs';

export function roundTrip(brokers: string[], value: string, sasl?: SASLOptions): Promise<string[]>;
