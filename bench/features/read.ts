import type { Topic } from '../driver/admin.js';
import { type Checker, Fetcher } from '../driver/fetcher.js';

const TIMEOUT_MS = 120_000;

/** Fetches from each of the topic's addresses until every partition is read up to its entry in `endOffsets`. */
export async function readTo(
  { name, leaders }: Topic,
  endOffsets: readonly number[],
  verifier: Checker,
): Promise<void> {
  const isUnread = (partition: number) => verifier.nextOffset(partition) < endOffsets[partition]!;
  let fetchers: Fetcher[] = [];
  let timer: NodeJS.Timeout | undefined;
  try {
    await new Promise<void>((resolve, onFailure) => {
      timer = setTimeout(() => onFailure(new Error(`${name} was not read to its end`)), TIMEOUT_MS);
      const onFetched = () => {
        if (!endOffsets.some((_, partition) => isUnread(partition))) resolve();
      };
      fetchers = leaders.map((leader) => {
        const mayFetch = () => leader.partitions.some(isUnread);
        return new Fetcher({ topic: name, leader, verifier, mayFetch, onFetched, onFailure });
      });
    });
  } finally {
    clearTimeout(timer);
    for (const { connection } of fetchers) connection.close();
  }
}
