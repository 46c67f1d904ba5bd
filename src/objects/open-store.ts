import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { hasObjectStore } from '../config/object-store.js';
import type { Settings } from '../config/settings.js';
import { DirectoryStore } from './directory-store.js';
import type { ObjectStore } from './store.js';

/** Takes the host's settings, so that its cores share one directory. Nothing is touched until the first call. */
export async function openObjectStore(settings: Settings): Promise<ObjectStore | undefined> {
  const ownPath = join(settings['data.dir'], 'objects');
  if (!hasObjectStore(settings)) return refuseStranded(ownPath);
  const url = settings['object.store.url'];
  if (url === undefined) return new DirectoryStore(ownPath);
  if (url.startsWith('file:')) return new DirectoryStore(fileURLToPath(url));
  const { S3Store } = await import('./s3-store.js');
  const [bucket = '', ...folders] = url.slice('s3://'.length).split('/').filter(Boolean);
  const { 'object.store.access.key.id': accessKeyId, 'object.store.secret.access.key': secretAccessKey } = settings;
  const encryption = settings['object.store.encryption'];
  return new S3Store({
    bucket,
    prefix: folders.map((folder) => `${folder}/`).join(''),
    region: settings['object.store.region'],
    endpoint: settings['object.store.endpoint'],
    publicEndpoint: settings['object.store.advertised.endpoint'],
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
    encryption: encryption === 'none' ? undefined : encryption,
    kmsKeyId: settings['object.store.kms.key.id'],
    timeoutMs: settings['object.store.timeout.ms'],
  });
}

/** A single node that has grown into a cluster may have objects, which the other nodes could not read. */
async function refuseStranded(path: string): Promise<undefined> {
  for await (const _ of new DirectoryStore(path).list('')) {
    throw new Error(
      `${path} holds objects, and a cluster needs a store that all nodes share: copy its folders there, and set object.store.url`,
    );
  }
}
