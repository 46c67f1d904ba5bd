"""Copies the first records of one topic to another: `SERVERS FROM TO COUNT CODEC`. Prints each value's SHA-256.

Only the client's own size limits are raised.
"""

import hashlib
import sys

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

servers, source, target, count, codec = sys.argv[1:]
consumer = Consumer(
    {"bootstrap.servers": servers, "group.id": "relay", "check.crcs": True, "receive.message.max.bytes": 200_000_000}
)
producer = Producer({"bootstrap.servers": servers, "message.max.bytes": 200_000_000, "compression.codec": codec})
failures = []
consumer.assign([TopicPartition(source, 0, 0)])
left = int(count)
while left > 0:
    message = consumer.poll(1)
    if message is None:
        continue
    if message.error():
        if message.error().fatal() or message.error().code() == KafkaError._BAD_MSG:
            sys.exit(str(message.error()))
        continue
    print(hashlib.sha256(message.value()).hexdigest())
    producer.produce(target, message.value(), message.key(), on_delivery=lambda error, _: error and failures.append(error))
    left -= 1
producer.flush()
consumer.close()
sys.exit(str(failures[0]) if failures else 0)
