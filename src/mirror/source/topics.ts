import { ErrorCode } from '../../../wire/errors.js';
import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import type { SourceConfig } from '../../config/mirrored-config.js';
import type { SourceClient, SourceTopic } from './client.js';

const TOPIC_RESOURCE = 2;
const ConfigSource = { Topic: 1, BuiltIn: 5 } as const;
export const TOPICS_PER_REQUEST = 200;

export type NamedTopic = SourceTopic & { readonly name: string };

export function wholeNames(pattern: string): RegExp {
  return new RegExp(`^(?:${new RegExp(pattern).source})$`);
}

/** Throws SyntaxError for a pattern that is none. Internal topics never match, whether the source marks them or not. */
export function selectTopics(topics: readonly SourceTopic[], pattern: string): NamedTopic[] {
  const whole = wholeNames(pattern);
  return topics.filter(
    (topic): topic is NamedTopic =>
      topic.name !== null && !topic.isInternal && !topic.name.startsWith('__') && whole.test(topic.name),
  );
}

/** Each topic's effective configs, or the error with which the source refused them. */
export async function describeSourceConfigs(
  client: SourceClient,
  names: readonly string[],
): Promise<Map<string, SourceConfig[] | number>> {
  const found = new Map<string, SourceConfig[] | number>();
  for (let at = 0; at < names.length; at += TOPICS_PER_REQUEST) {
    const resources = names
      .slice(at, at + TOPICS_PER_REQUEST)
      .map((resourceName) => ({ resourceType: TOPIC_RESOURCE, resourceName, configurationKeys: null }));
    const { results } = await client.sendToAny(DescribeConfigs, { resources });
    for (const { resourceName, errorCode, configs } of results) {
      const entries = configs.map(({ name, value, configSource }) => ({
        name,
        value,
        isOwn: configSource === ConfigSource.Topic,
        isBuiltIn: configSource === ConfigSource.BuiltIn,
      }));
      found.set(resourceName, errorCode === ErrorCode.None ? entries : errorCode);
    }
  }
  return found;
}
