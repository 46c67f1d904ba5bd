/** Kafka's limit for a string, whether its length is an int16 or a varint. */
export const STRING_BYTES_MAX = 0x7fff;

/** Array elements and tagged fields in one message. One byte on the wire can become an object on the heap. */
export const MESSAGE_ELEMENTS_MAX = 1_000_000;
