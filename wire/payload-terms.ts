// What the broker and `quorate/kafkajs` agree on about large payloads.

/** A larger value goes to the object store. */
export const INLINE_VALUE_BYTES_MAX = 256 * 1024;
/** A Kafka client whose id ends so reads payloads from the store itself. */
export const REFERENCES_CLIENT_SUFFIX = '+references';
/** Such a client gets this header, and an empty value. */
export const PAYLOAD_HEADER = 'quorate-payload';
