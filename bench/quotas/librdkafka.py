"""Produces and consumes as fast as it is let, and prints the bytes of values so far as lines of `PRODUCED FETCHED`."""

import sys
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

servers, sink, source, partition_count, value_bytes, batch_bytes = sys.argv[1:]
partitions = range(int(partition_count))
value = bytes(int(value_bytes))
produced = fetched = 0
# Each partition has its own allowance, so that one that is behind cannot fill the queue and leave the others idle.
unacknowledged = [0 for _ in partitions]


def on_delivery(error, message):
    global produced
    if error:
        raise KafkaException(error)
    produced += len(value)
    unacknowledged[message.partition()] -= 1


producer = Producer({"bootstrap.servers": servers, "batch.size": batch_bytes, "on_delivery": on_delivery})
consumer = Consumer({"bootstrap.servers": servers, "group.id": sink, "enable.auto.commit": False})
consumer.assign([TopicPartition(source, index, OFFSET_BEGINNING) for index in partitions])
while True:
    for index in partitions:
        for _ in range(3000 - unacknowledged[index]):
            producer.produce(sink, value, partition=index)
            unacknowledged[index] += 1
    time.sleep(0.02)
    producer.poll(0)
    for message in consumer.consume(10_000, 0):
        if message.error():
            raise KafkaException(message.error())
        fetched += len(message)
    print(produced, fetched, flush=True)
