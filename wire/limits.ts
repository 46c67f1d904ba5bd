/** Kafka's limit for a string, whether its length is an int16 or a varint. */
export const STRING_BYTES_MAX = 0x7fff;

/** Array elements and tagged fields in one message. One byte on the wire can become an object on the heap. */
export const MESSAGE_ELEMENTS_MAX = 1_000_000;

/** What one batch may inflate to, whatever the caller allows. zstd runs in a WebAssembly heap of twice this. */
export const INFLATED_BYTES_MAX = 2 ** 30;
