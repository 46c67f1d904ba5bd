/** The header in which a message's stable id travels. */
export const MESSAGE_ID_HEADER = 'message-id';

/** A record without that header is identified by this, followed by its offset. */
export function idPrefixOf(topicName: string, partitionIndex: number): string {
  return `${topicName}:${partitionIndex}:`;
}
