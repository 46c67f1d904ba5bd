// Every difference from Kafka's replies that we want. The table in docs/compatibility.md is made from this.
export interface Intended {
  where: string;
  quorate: string;
  why: string;
  /** Patterns for `Difference.text`. Each must be the first to match at least one difference. */
  seenAs: RegExp[];
}

/** Each part is a regular expression. `field` need only match the end of the path. */
function seen(api: string, step: string, field: string, change: string): RegExp {
  return new RegExp(`^(${api}) \\| (${step}) \\| [^|]*(${field}) \\| (${change})$`);
}

const ANY = '[^|]*';
const ONLY_KAFKA = '{\\w*} -> absent';
const ONLY_QUORATE = 'absent -> {\\w*}';

export const INTENDED: Intended[] = [
  {
    where: 'ApiVersions',
    quorate:
      'Lists fewer APIs and features, none of which can be turned off. It ends at version 4, and AddPartitionsToTxn at 3',
    why: 'The rest are not offered, or only for brokers. Newer clients fall back by themselves',
    seenAs: [
      seen('ApiVersions', ANY, 'apiKeys\\[\\d+]|Features\\[[\\w.]+]', ONLY_KAFKA),
      seen('ApiVersions', ANY, 'apiKeys\\[18].maxVersion', '5 -> 4'),
      seen('ApiVersions', ANY, 'apiKeys\\[24].maxVersion', '5 -> 3'),
      seen('ApiVersions', ANY, 'supportedFeatures\\[(transaction|group).version](.minVersion)?', 'absent -> {}|0 -> 1'),
      seen('ApiVersions', ANY, 'finalizedFeaturesEpoch', '\\d+ -> -?\\d+'),
    ],
  },
  {
    where: 'Error messages',
    quorate: 'Have their own wording, come with more errors, and are null on success',
    why: 'A message names the cause, and sarama takes any text for a failure',
    seenAs: [
      seen(ANY, ANY, 'errorMessage', '(null|empty) -> given'),
      seen(ANY, ANY, 'errorMessage', '(empty|NONE) -> null'),
    ],
  },
  {
    where: 'Internal topics',
    quorate: 'Are not visible to clients, and their names are reserved',
    why: "They hold every tenant's groups and transactions",
    seenAs: [
      seen(ANY, ANY, '\\[__(consumer_offsets|transaction_state)]', ONLY_KAFKA),
      seen('Metadata', 'internal', 'errorCode', 'None -> UnknownTopicOrPartition'),
      seen('CreateTopics', 'internal', 'errorCode', 'TopicAlreadyExists -> InvalidRequest'),
    ],
  },
  {
    where: 'Client quotas',
    quorate:
      'Takes the entity `user` for a tenant. Other entities, defaults and `controller_mutation_rate` are refused',
    why: '[Quotas](quotas.md#kafkas-tools) belong to tenants',
    seenAs: [seen('AlterClientQuotas', 'not a tenant.*|mutation rate', 'errorCode', 'None -> InvalidRequest')],
  },
  {
    where: 'Auto-creation',
    quorate: 'Finishes, leaders included, before Metadata is answered',
    why: 'Clients that start on an empty broker work at once',
    seenAs: [seen('Metadata', 'to be created', 'errorCode', 'UnknownTopicOrPartition -> None')],
  },
  {
    where: 'Metadata by id',
    quorate: 'Lists the brokers even when it refuses, and answers names that come with ids',
    why: 'Kafka drops both without saying so',
    seenAs: [
      seen(
        'Metadata',
        '.*\\bid\\b.*',
        'brokers\\[0]|clusterId|controllerId|clusterAuthorizedOperations',
        '(absent|null|-\\d+) -> .*',
      ),
      seen('Metadata', 'an id and a name', 'topics\\[b]', 'absent -> {None}'),
    ],
  },
  {
    where: 'Produce 0–2',
    quorate: 'Error 35, where Kafka closes the connection',
    why: 'The client can tell its user the cause',
    seenAs: [seen('Produce', 'before version 3', 'reply', 'closed -> {}')],
  },
  {
    where: 'Bad batches',
    quorate: '[More are refused](wire.md#checking-batches)',
    why: 'They would break a consumer, or have to be rewritten',
    seenAs: [
      'a stray byte after',
      'the log-append-time flag',
      'a delete horizon',
      'a wrong record offset',
      'a header key that is not UTF-8',
      'a producer without an epoch',
    ].map((step) => seen('Produce', step, 'errorCode', 'None -> Invalid(Record|Timestamp)')),
  },
  {
    where: 'A refused batch',
    quorate: 'Has a log start offset that means nothing',
    why: 'Most batches are refused before the log is looked at',
    seenAs: [
      seen(
        'Produce',
        'a base offset|a control batch|no records|too (high|low) a count|a negative last offset|a record .*|a wrong record length|a producer without a sequence|a time next week|too old a time|outside the transaction|no key, .*',
        'logStartOffset',
        '0 -> -1',
      ),
      seen('Produce', 'late|fenced', 'logStartOffset', '-1 -> 0'),
    ],
  },
  {
    where: 'A repeated batch',
    quorate: 'Is recognised among at least the last five, and has a log append time of -1',
    why: 'Uncommitted batches are remembered as well. No time is kept, to keep a producer small',
    seenAs: [
      seen('Produce', 'a retry of the sixth last', 'errorCode', 'OutOfOrderSequenceNumber -> None'),
      seen('Produce', 'a retry.*|.*retried', 'logAppendTimeMs', '.* -> -1'),
    ],
  },
  {
    where: 'Something named twice in a request',
    quorate:
      'Produce, ListOffsets and OffsetCommit act on each mention. Group requests answer once. Moving or deleting is refused',
    why: 'No batch is dropped unanswered, and repeats cannot multiply a large reply',
    seenAs: [
      seen('Produce', 'a topic twice', 'partitionResponses\\[1]', ONLY_KAFKA),
      seen('Produce|ListOffsets', 'a (topic|partition) twice', 'again]', ONLY_QUORATE),
      seen('DescribeGroups|OffsetFetch', 'a (group|partition) twice', 'again]', ONLY_KAFKA),
      seen('DeleteTopics', 'id and name apart', 'b#1]|topicId', 'absent -> {InvalidRequest}|b#1 -> A+'),
      seen('AlterPartitionReassignments', 'a partition twice', 'errorCode', 'None -> InvalidRequest'),
    ],
  },
  {
    where: 'Entries that say nothing',
    quorate:
      'A topic without partitions may be in a reply or not. Beside an error, aborted transactions may be null or empty',
    why: 'Clients read neither, and Kafka itself varies',
    seenAs: [
      seen(ANY, 'no partitions.*', '\\[(t|t#1|read)]', '{} -> absent|absent -> {}'),
      seen('ElectLeaders', 'null', 'replicaElectionResults\\[t]', ONLY_KAFKA),
      seen('Fetch', '.*(unknown|error|negative partition|bad name|old id).*', 'abortedTransactions', '\\[] -> null'),
    ],
  },
  {
    where: 'Values without a meaning',
    quorate:
      'A negative epoch is none, a negative byte limit is 0, and an unknown isolation level reads uncommitted. Others get a specific error',
    why: 'Kafka mostly fails with error -1, which names no cause',
    seenAs: [
      seen('Fetch|ListOffsets', 'isolation level 2|.* limit of -1', 'errorCode', 'UnknownServerError -> None'),
      seen('Fetch', 'a total limit of -1', 'records\\[0]', ONLY_KAFKA),
      seen('ListOffsets|OffsetForLeaderEpoch', 'leader epoch -2', 'errorCode', 'FencedLeaderEpoch -> None'),
      seen('OffsetForLeaderEpoch', 'the end of -2', 'leaderEpoch|endOffset', '(-2|0) -> -1'),
      seen('Metadata', 'neither id nor name', 'errorCode', 'UnknownServerError -> None'),
      seen(
        'Metadata',
        'neither id nor name',
        'topics\\[(empty|null)]',
        '{UnknownServerError} -> absent|absent -> {UnknownTopicId}',
      ),
      seen('DescribeTopicPartitions', 'an empty name', 'errorCode', 'UnknownServerError -> InvalidTopicException'),
      seen('IncrementalAlterConfigs', 'operation 9', 'errorCode', 'UnknownServerError -> InvalidRequest'),
      seen(
        'Produce',
        'codec 5|not gzip',
        'errorCode',
        'UnknownServerError -> (UnsupportedCompressionType|InvalidRecord)',
      ),
      seen('ElectLeaders', 'no topics, type 2', 'errorCode', 'None -> InvalidRequest'),
    ],
  },
  {
    where: "Fetch's last fetched epoch",
    quorate: 'Is ignored',
    why: "It is for Kafka's own followers. Consumers check with OffsetForLeaderEpoch",
    seenAs: [seen('Fetch', 'last epoch .*', 'errorCode', 'None -> OffsetOutOfRange|OffsetOutOfRange -> None')],
  },
  {
    where: 'A fetch away from the leader',
    quorate:
      "Is served only [in the consumer's zone](#reading-from-the-consumers-zone). The refusal names the leader from version 12, not 16",
    why: 'A consumer with old metadata returns to the leader, which has records first',
    seenAs: [
      seen('Fetch', 'at a follower', 'errorCode|nodeEndpoints\\[0]', 'None -> NotLeaderOrFollower|absent -> {}'),
      seen('Fetch', 'at a stranger', 'currentLeader.leader(Id|Epoch)', '-1 -> 0'),
    ],
  },
  {
    where: 'A fetch of no partitions',
    quorate: 'Opens no session',
    why: 'A connection has one session, which this would displace',
    seenAs: [seen('Fetch', 'open with nothing', 'sessionId', 'session#2 -> 0')],
  },
  {
    where: 'KIP-848 heartbeats',
    quorate: 'Every second by default, and more often in a rebalance',
    why: 'A member learns of a rebalance only from a heartbeat',
    seenAs: [seen('ConsumerGroupHeartbeat', ANY, 'heartbeatIntervalMs', '5000 -> [1-9]\\d*')],
  },
  {
    where: 'KIP-848 epochs',
    quorate: 'Every new member raises the epoch, and the assignment is made as soon as a member leaves',
    why: 'Members compare epochs only with their own, and the next heartbeat finds its answer ready',
    seenAs: [
      seen('ConsumerGroupHeartbeat', 'as [bc]', 'memberEpoch', '2 -> [34]'),
      seen('ConsumerGroupDescribe', 'after one left', 'groupState|assignmentEpoch', 'Assigning -> Reconciling|4 -> 5'),
    ],
  },
  {
    where: 'Transaction markers',
    quorate:
      "Have [more bytes](transactions.md#differences-from-kafka) after Kafka's fields. An operator's abort keeps the partition's coordinator epoch",
    why: 'A serial number stops a late marker from ending the next transaction',
    seenAs: [
      seen('Fetch', ANY, 'markerValueLength', '6 -> 22'),
      seen('Fetch', 'aborted', 'markerValue', '0x000000000000 -> 0x0000ffffffff'),
    ],
  },
  {
    where: 'TxnOffsetCommit',
    quorate: 'Always checks the transactional id',
    why: 'Kafka skips the check once the producer has offsets pending',
    seenAs: [seen('TxnOffsetCommit', 'unknown transactional id', 'errorCode', 'None -> InvalidProducerIdMapping')],
  },
  {
    where: 'DescribeProducers',
    quorate: "Gives the time at which a producer's last batch was stored",
    why: "Producers expire by the broker's clock, since a record's time is whatever the client says",
    seenAs: [seen('DescribeProducers', ANY, 'lastTimestamp', '\\d+ -> during the story')],
  },
  {
    where: 'Group ids and protocols',
    quorate: 'Have [limits](groups.md#limits)',
    why: "One tenant cannot fill a coordinator's memory",
    seenAs: [
      seen(
        'JoinGroup',
        'too long a group id|too many protocols',
        'errorCode',
        'MemberIdRequired -> Invalid(GroupId|Request)',
      ),
    ],
  },
  {
    where: 'Too many partitions',
    quorate: 'Error 37 for that topic, where Kafka gives 44 for the whole request',
    why: 'The [limit](#limits) is for each topic',
    seenAs: [seen('CreateTopics', '2147483647 partitions', 'errorCode', 'PolicyViolation -> InvalidPartitions')],
  },
  {
    where: 'Retention',
    quorate: '24 hours by default',
    why: 'Sized for high rates',
    seenAs: [seen('CreateTopics|DescribeConfigs', ANY, 'configs\\[retention.ms].value', '604800000 -> 86400000')],
  },
  {
    where: 'Config values',
    quorate: 'A choice may be written in any case, and CreateTopics replies with the normal form',
    why: 'It agrees with DescribeConfigs',
    seenAs: [
      seen('CreateTopics', 'settings', 'value', 'TRUE -> true| 2000000  -> 2000000'),
      seen('CreateTopics', 'policy "Compact"', 'errorCode', 'InvalidConfig -> None'),
    ],
  },
  {
    where: '`min.insync.replicas`',
    quorate: 'Its default is reported as a default, and it can be set for one broker or removed',
    why: 'Kafka sets a cluster-wide value for its eligible leader replicas, which a quorum does not need',
    seenAs: [
      seen(
        'CreateTopics|DescribeConfigs',
        ANY,
        'configs\\[min.insync.replicas].(configSource|synonyms.*)',
        '3 -> 5|.* -> absent',
      ),
      seen('\\w*AlterConfigs', 'min.insync.replicas of a broker|broker ""', 'errorCode', 'InvalidConfig -> None'),
    ],
  },
  {
    where: 'Synonyms of `retention.ms` and `segment.ms`',
    quorate: 'Include the default',
    why: 'Kafka keeps these defaults in hours, and so lists none',
    seenAs: [seen('DescribeConfigs', ANY, 'configs\\[(retention|segment).ms].synonyms\\[\\d]', ONLY_QUORATE)],
  },
  {
    where: 'Topic configs',
    quorate: 'Include those for key routing and for failed records',
    why: 'Kafka has neither',
    seenAs: [
      seen('CreateTopics|DescribeConfigs', ANY, 'configs\\[(key.routing|failure.policy|retry.[a-z.]+)]', ONLY_QUORATE),
    ],
  },
  {
    where: 'Broker configs',
    quorate:
      'Topic defaults and reassignment throttles are dynamic; [some tuning](configuration.md#dynamic-broker-configs) has no effect; other names are refused',
    why: 'A promise about security, durability or a limit is never ignored',
    seenAs: [seen('\\w*AlterConfigs', 'unknown broker config', 'errorCode', 'None -> InvalidRequest')],
  },
  {
    where: 'Group configs',
    quorate: "Only the two timings of the consumer protocol, within wider bounds than Kafka's",
    why: 'Share and Streams groups are not offered',
    seenAs: [
      seen('IncrementalAlterConfigs', 'a share config', 'errorCode', 'None -> InvalidConfig'),
      seen('IncrementalAlterConfigs', 'a short session', 'errorCode', 'InvalidConfig -> None'),
    ],
  },
  {
    where: 'Logger and client metrics configs',
    quorate: 'Refused with error 42, and not listed',
    why: 'There is nothing that they would configure',
    seenAs: [
      seen('DescribeConfigs', 'resource type (8|16)', 'errorCode', 'None -> InvalidRequest'),
      seen(
        'ListConfigResources',
        'types \\[8?]',
        'configResources\\[0( again)?](.resourceType)?',
        '{} -> absent|8 -> 4',
      ),
    ],
  },
];
