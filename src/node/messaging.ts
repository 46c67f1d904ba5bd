import { CutoverClerk, type CutoverParts } from '../partition/cutover-clerk.js';
import { type DeliveryParts, DeliveryService } from '../service/deliveries.js';
import { LogReader, type LogReaderParts } from '../service/deliveries/log-reader.js';
import { KeyRoutingService } from '../service/key-routing.js';
import { DirectPath } from '../service/payloads/direct.js';
import type { Links } from '../service/payloads/links.js';
import { type PublishParts, PublishService } from '../service/publish.js';
import { Slicer } from '../service/slices.js';
import { TopicReadService } from '../service/topic-reads.js';
import type { Scheduler } from '../tenancy/scheduling/scheduler.js';
import type { NodeParts } from './parts.js';
import { type RetryWiring, wireRetries } from './retries.js';

type MessagingParts = NodeParts &
  Omit<PublishParts, 'slicer'> &
  Omit<DeliveryParts, 'slicer' | 'reader' | 'retries'> &
  CutoverParts &
  Omit<RetryWiring, 'reader'> &
  LogReaderParts & { readonly scheduler: Scheduler; readonly links: Links };

/** The services in which this node acts as a client, for callers that are none. */
export function wireMessaging(given: MessagingParts) {
  const slicer = new Slicer(given);
  const parts = { ...given, slicer, reader: new LogReader(given) };
  const { view, teardown } = parts;
  const clerk = new CutoverClerk(parts);
  for (const topic of view.allTopics()) clerk.review(topic);
  teardown.add(
    view.subscribe(({ partitions }) => {
      // A change to a topic's record touches all of its partitions.
      for (const { index, topic } of partitions) if (index === 0) clerk.review(topic);
    }),
  );
  const retrying = wireRetries(parts);
  const deliveries = new DeliveryService({ ...parts, ...retrying });
  teardown.add(() => deliveries.close());
  return {
    ...retrying,
    deliveries,
    slicer,
    publish: new PublishService(parts),
    routing: new KeyRoutingService(parts),
    directPath: parts.payloads && new DirectPath({ ...parts, ...parts.payloads.parts }),
    topicReads: new TopicReadService(parts),
  };
}
