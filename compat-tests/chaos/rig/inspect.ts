// What a node says of itself, in its log and its metrics.
import { type BrokerNode, waitFor } from '../../../scripts/cluster/index.js';
import { scrape } from '../../support/metrics.js';

export type Samples = ReadonlyMap<string, number>;

/** The sum of the metric's series that have all these labels. */
export function total(samples: Samples, name: string, labels: Record<string, string> = {}): number {
  const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
  let sum = 0;
  for (const [series, value] of samples) {
    if (series.split('{')[0] === name && wanted.every((pair) => series.includes(pair))) sum += value;
  }
  return sum;
}

export async function metric(node: BrokerNode, name: string, labels?: Record<string, string>): Promise<number> {
  return total(await scrape(node), name, labels);
}

export type LogEntry = Record<string, unknown>;

export function logEntries(node: BrokerNode, fromLine = 0): LogEntry[] {
  const lines = node.logs.slice(fromLine).filter((line) => line.startsWith('{'));
  return lines.map((line) => JSON.parse(line) as LogEntry);
}

/** Call it before the cause. The result waits until the node has since logged the message with these fields. */
export function expectLog(node: BrokerNode, message: string, fields: LogEntry = {}): () => Promise<LogEntry> {
  const fromLine = node.logs.length;
  const matches = (entry: LogEntry) =>
    String(entry.msg).includes(message) && Object.entries(fields).every(([name, value]) => entry[name] === value);
  return () => waitFor(`node ${node.nodeId} to log "${message}"`, () => logEntries(node, fromLine).find(matches));
}
