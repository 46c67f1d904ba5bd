import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import { Refusal } from '../../control/refusal.js';
import { type ConfigResource, ConfigResourceType } from '../../service/config-requests.js';
import { describeLinkage, describeWaiting, FENCED, WAITING } from '../../service/mirror-terms.js';
import type { Summary } from '../../service/retries/telemetry.js';
import { defineApi } from '../api.js';
import { CONFIG_SOURCE_CODES, CONFIG_TYPE_CODES } from '../config-codes.js';

export const describeConfigs = defineApi(DescribeConfigs, async (request, { principal, services }) => {
  const answers = await services.configs.describe(principal, request.resources);
  const waiting = answers.some(({ resource, outcome }) => asksForWaiting(resource) && !(outcome instanceof Refusal))
    ? byTopic(await services.failures.deadLetters.summarize(principal))
    : undefined;
  const results = answers.map(({ resource, outcome: described }) => {
    const { resourceType, resourceName, configurationKeys } = resource;
    const waits = asksForWaiting(resource) ? waiting : undefined;
    const outcome = waits instanceof Refusal && !(described instanceof Refusal) ? waits : described;
    if (outcome instanceof Refusal) {
      return { resourceType, resourceName, errorCode: outcome.errorCode, errorMessage: outcome.message };
    }
    // An empty list asks for every key, as null does.
    const keys = new Set(configurationKeys);
    const configs = outcome
      .filter(({ name }) => keys.size === 0 || keys.has(name))
      .map((config) => ({
        name: config.name,
        value: config.value,
        readOnly: config.readOnly,
        configSource: CONFIG_SOURCE_CODES[config.source],
        isSensitive: config.sensitive,
        synonyms: request.includeSynonyms
          ? config.synonyms.map(({ name, value, source }) => ({ name, value, source: CONFIG_SOURCE_CODES[source] }))
          : [],
        configType: CONFIG_TYPE_CODES[config.type],
        documentation: request.includeDocumentation ? config.documentation : null,
      }));
    const record = keys.has(FENCED) ? services.configs.linkageOf(principal, { resourceType, resourceName }) : undefined;
    const linkage = record === undefined ? [] : describeLinkage(record);
    const summaries = waits instanceof Map ? (waits.get(resourceName) ?? []) : [];
    // A request that repeats a topic must not multiply the reply by the number of its groups.
    const extras = [...linkage, ...describeWaiting(summaries.splice(0))];
    // sarama takes any message for a failure.
    return { resourceType, resourceName, errorMessage: null, configs: [...configs, ...extras] };
  });
  return { results };
});

function asksForWaiting(resource: ConfigResource & { readonly configurationKeys: readonly string[] | null }): boolean {
  return resource.resourceType === ConfigResourceType.Topic && resource.configurationKeys?.includes(WAITING) === true;
}

function byTopic(summaries: readonly Summary[] | Refusal): Map<string, Summary[]> | Refusal {
  if (summaries instanceof Refusal) return summaries;
  const topics = new Map<string, Summary[]>();
  for (const each of summaries) (topics.get(each.topic) ?? topics.set(each.topic, []).get(each.topic)!).push(each);
  return topics;
}
