import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import { Refusal } from '../../control/refusal.js';
import { describeLinkage, FENCED } from '../../service/mirror-terms.js';
import { defineApi } from '../api.js';
import { CONFIG_SOURCE_CODES, CONFIG_TYPE_CODES } from '../config-codes.js';

export const describeConfigs = defineApi(DescribeConfigs, async (request, { principal, services }) => {
  const answers = await services.configs.describe(principal, request.resources);
  const results = answers.map(({ resource: { resourceType, resourceName, configurationKeys }, outcome }) => {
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
    // sarama takes any message for a failure.
    return { resourceType, resourceName, errorMessage: null, configs: [...configs, ...linkage] };
  });
  return { results };
});
