import { define, optional, text, timerDelay } from '../definition.js';
import { objectStoreUrl, serviceUrl } from '../object-store.js';
import { byteRate, DAY_MS, duration, HOUR_MS, integer, LONG_MAX, MiB, MINUTE_MS, size } from '../quantities.js';
import { boolean, matching, oneOf, secret } from '../values.js';

/** Disks, the object store and large payloads. */
export const STORAGE_SETTINGS = {
  'disk.reserve.bytes': define(
    size(0, LONG_MAX),
    0,
    'Free space below which writes are refused. 0 derives it from memory.budget.bytes: 448 MiB a core by default.',
  ),
  'log.scrub.interval.ms': define(timerDelay, HOUR_MS, 'Rest between two passes that read all segments back.'),
  'log.scrub.bytes.per.second': define(byteRate(1024, LONG_MAX), 16 * MiB, 'Rate at which segments are read back.'),
  'journal.accept.loss': define(
    boolean,
    false,
    'Lets a single node start with a damaged journal or a lost core, without the records that are gone.',
  ),

  'object.store.url': optional(
    objectStoreUrl,
    'Where large payloads and tiered segments go. The same on every node. Without etcd, objects/ in data.dir if unset.',
  ),
  'object.store.endpoint': optional(serviceUrl, "Address of an S3-compatible service, if it is not Amazon's."),
  'object.store.advertised.endpoint': optional(serviceUrl, 'Address at which clients reach that service, if another.'),
  'object.store.region': define(matching(/^[\w-]{1,63}$/, 'the name of a region'), 'us-east-1', "The bucket's region."),
  'object.store.access.key.id': optional(secret, "Unset, the AWS SDK's usual variables, files and roles are used."),
  'object.store.secret.access.key': optional(secret, 'The secret that goes with object.store.access.key.id.'),
  'object.store.encryption': define(
    oneOf('none', 'AES256', 'aws:kms'),
    'none',
    "Server-side encryption to ask for. With none, the bucket's default applies.",
  ),
  'object.store.kms.key.id': optional(text, "The key for aws:kms, if not the account's default."),
  'object.store.timeout.ms': define(timerDelay, 15_000, 'Silence after which a call to an S3 service is given up.'),
  'object.store.grace.ms': define(
    duration(0, LONG_MAX),
    HOUR_MS,
    'How long an object stays after the last reference to it has gone, for reads that are under way.',
  ),
  'object.catalog.num.partitions': define(
    integer(1, 1000),
    12,
    'Partitions that the catalog of objects is spread over. Read when the first object creates them.',
  ),

  'payload.max.bytes': define(
    size(256 * 1024, 120 * MiB),
    100_000_000,
    'Largest value of a record, where there is an object store. The default is 100 MB in decimal.',
  ),
  'payload.memory.bytes': define(
    size(32 * MiB, LONG_MAX),
    384 * MiB,
    'Most memory that each core gives to large payloads on their way in and out.',
  ),
  'payload.spool.bytes': define(
    size(16 * MiB, LONG_MAX),
    2048 * MiB,
    'Most disk space that each core gives to large requests until their values are stored.',
  ),
  'payload.url.expiry.ms': define(
    duration(1000, DAY_MS),
    15 * MINUTE_MS,
    'How long an upload session lasts, and the URL for an upload or a download.',
  ),
};
