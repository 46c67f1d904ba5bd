import { expect, test } from 'vitest';
import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import { errorInVersion } from './partition-answers.js';

const { KafkaStorageError, NotLeaderOrFollower, UnknownTopicId, UnknownTopicOrPartition } = ErrorCode;

test.each([
  [KafkaStorageError, ZERO_UUID, 5, NotLeaderOrFollower],
  [KafkaStorageError, ZERO_UUID, 6, KafkaStorageError],
  [UnknownTopicOrPartition, ZERO_UUID, 12, UnknownTopicOrPartition],
  [UnknownTopicOrPartition, ZERO_UUID, 13, UnknownTopicId],
  [UnknownTopicOrPartition, 'c29tZS1yZWFsLXRvcGljcw', 13, UnknownTopicOrPartition],
])('error %i for topic id %s is, in version %i, error %i', (errorCode, topicId, version, expected) => {
  expect(errorInVersion(errorCode, topicId, version, 6)).toBe(expected);
});
