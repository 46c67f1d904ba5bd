import type { BrokerNode } from '../../scripts/cluster/index.js';

/** Each series, written with its labels as in the exposition, and its value. */
export async function scrape({ httpUrl, scrapeHeaders }: BrokerNode): Promise<Map<string, number>> {
  const text = await (await fetch(`${httpUrl}/metrics`, { headers: scrapeHeaders })).text();
  const samples = text.matchAll(/^([^#\s].*) (\S+)$/gm);
  return new Map([...samples].map(([, series = '', value]) => [series, Number(value?.replace('Inf', 'Infinity'))]));
}

/** The series that `action` made grow. */
export async function seriesRaisedBy(node: BrokerNode, action: () => Promise<unknown>): Promise<string[]> {
  const before = await scrape(node);
  await action();
  return [...(await scrape(node))]
    .filter(([series, value]) => value > (before.get(series) ?? 0))
    .map(([series]) => series);
}
