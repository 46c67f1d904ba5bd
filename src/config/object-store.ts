import type { Settings } from './schema.js';
import { SettingError } from './setting-error.js';
import { matching, restricted, type ValueType } from './values.js';

export const objectStoreUrl: ValueType<string> = {
  mayHoldSecret: true,
  ...matching(
    /^(?:s3:\/\/[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](?:\/[\w-][\w.-]{0,99}){0,8}\/?|file:\/\/\/[^\0?#%]+)$/,
    's3://BUCKET[/PREFIX], or file:///DIRECTORY',
  ),
};

/** It is shown in DescribeConfigs, so a password in it is refused, and is not repeated in the refusal. */
export const serviceUrl: ValueType<string> = {
  ...restricted(
    matching(/^https?:\/\/[^\s@?#]+$/, ''),
    (text) => URL.canParse(text),
    'an http: or https: URL, without a password or a query',
  ),
  mayHoldSecret: true,
};

/** A host without etcd has a directory of its own. A cluster needs a store that every node reaches. */
export function hasObjectStore(settings: Settings): boolean {
  return settings['object.store.url'] !== undefined || settings['etcd.endpoints'].length === 0;
}

const ONLY_FOR_S3 = [
  'object.store.endpoint',
  'object.store.advertised.endpoint',
  'object.store.access.key.id',
  'object.store.secret.access.key',
] as const;

export function checkObjectStore(settings: Settings): void {
  const encryption = settings['object.store.encryption'];
  if (settings['object.store.url']?.startsWith('s3:') !== true) {
    const stray =
      encryption === 'none' ? ONLY_FOR_S3.find((name) => settings[name] !== undefined) : 'object.store.encryption';
    if (stray !== undefined) throw new SettingError(`${stray} needs object.store.url=s3://BUCKET`);
  }
  const { 'object.store.access.key.id': keyId, 'object.store.secret.access.key': key } = settings;
  if ((keyId === undefined) !== (key === undefined))
    throw new SettingError('object.store.access.key.id and object.store.secret.access.key must be set together');
  if (settings['object.store.kms.key.id'] !== undefined && encryption !== 'aws:kms')
    throw new SettingError('object.store.kms.key.id needs object.store.encryption=aws:kms');
}
