import type { ApiIdentity } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import { ApiVersions, type ApiVersionsResponseInput } from '../../../wire/generated/api-versions.js';
import { type Api, defineApi } from '../api.js';

const FIRST_VERSION_WITH_SOFTWARE = 3;
const SOFTWARE_LABEL = /^[a-z\d](?:[a-z\d.-]*[a-z\d])?$/i;

/**
 * Clients that know version 2 of the transaction protocol (KIP-890) use it only if it is finalized, in some epoch.
 * `group.version` tells tools that the consumer protocol (KIP-848) is served.
 */
const FEATURES = {
  supportedFeatures: [
    { name: 'group.version', minVersion: 1, maxVersion: 1 },
    { name: 'transaction.version', minVersion: 1, maxVersion: 2 },
  ],
  finalizedFeaturesEpoch: 0,
  finalizedFeatures: [
    { name: 'group.version', minVersionLevel: 1, maxVersionLevel: 1 },
    { name: 'transaction.version', minVersionLevel: 2, maxVersionLevel: 2 },
  ],
};

function rangeOf({ key, versions }: ApiIdentity) {
  return { apiKey: key, minVersion: versions.min, maxVersion: versions.max };
}

/** Advertises itself and `others`, which is the list that requests are dispatched from. */
export function apiVersions(others: readonly ApiIdentity[]): Api {
  const apiKeys = [ApiVersions, ...others].map(rangeOf).sort((a, b) => a.apiKey - b.apiKey);
  return defineApi(ApiVersions, ({ clientSoftwareName, clientSoftwareVersion }, { version }) => {
    const isValid =
      version < FIRST_VERSION_WITH_SOFTWARE ||
      [clientSoftwareName, clientSoftwareVersion].every((label) => SOFTWARE_LABEL.test(label));
    return isValid ? { apiKeys, ...FEATURES } : { errorCode: ErrorCode.InvalidRequest };
  });
}

/** For a client that opens with a version above ours. It is sent in version 0, which every client can read. */
export const TOO_NEW_REPLY: ApiVersionsResponseInput = {
  errorCode: ErrorCode.UnsupportedVersion,
  apiKeys: [rangeOf(ApiVersions)],
};
