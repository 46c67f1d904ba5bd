import type { ConsumerGroup } from './consumer/group.js';
import type { Group } from './group.js';

/** A group of the classic protocol or of the consumer protocol. Its offsets outlive a change from one to the other. */
export type AnyGroup = Group | ConsumerGroup;
