"""Copies a topic in transactions: `BROKERS SOURCE TARGET GROUP TRANSACTIONAL_ID`. copiers.ts describes its output."""

import faulthandler
import json
import os
import random
import signal
import sys
import threading
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

brokers, source, target, group_id, transactional_id = sys.argv[1:]
ABORT_CHANCE = 0.1
CALL_TIMEOUT_S = 10
RECORDS_MAX = 2000
STALL_S_MAX = 20
is_doomed = False


def read_orders():
    global is_doomed
    for _ in sys.stdin:
        is_doomed = True


def emit(event):
    sys.stdout.write(json.dumps(event) + "\n")
    sys.stdout.flush()


def insist(call, *arguments):
    while True:
        try:
            return call(*arguments, CALL_TIMEOUT_S)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
            print(transactional_id, call.__name__, error, file=sys.stderr)


def copy(messages):
    """Returns whether the transaction committed."""
    membership = consumer.consumer_group_metadata()
    ends = {message.partition(): message.offset() + 1 for message in messages}
    offsets = [TopicPartition(source, partition, offset) for partition, offset in ends.items()]
    producer.begin_transaction()
    try:
        for message in messages:
            # Each transaction writes to partitions other than those that it read.
            partition = (message.partition() + 1) % partition_count
            producer.produce(target, value=message.value(), partition=partition)
        insist(producer.send_offsets_to_transaction, offsets, membership)
        producer.flush(CALL_TIMEOUT_S)
        if is_doomed:
            emit("dying")
            os.kill(os.getpid(), signal.SIGKILL)
        if random.random() >= ABORT_CHANCE:
            insist(producer.commit_transaction)
            return True
    except KafkaException as error:
        print(error, file=sys.stderr)
    insist(producer.abort_transaction)
    return False


def rewind():
    for place in consumer.committed(consumer.assignment(), CALL_TIMEOUT_S):
        if place.error is not None:
            raise KafkaException(place.error)
        if place.offset < 0:
            place.offset = OFFSET_BEGINNING
        consumer.seek(place)


common = {"bootstrap.servers": brokers, "client.id": group_id, "reconnect.backoff.max.ms": 1000}
producer = Producer({**common, "transactional.id": transactional_id, "transaction.timeout.ms": 10000})
consumer = Consumer(
    {
        **common,
        "group.id": group_id,
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 500,
        "fetch.wait.max.ms": 200,
    }
)
orders = threading.Thread(target=read_orders, daemon=True)
orders.start()
# Any other error ends the process, and its successor takes up the transactional id.
insist(producer.init_transactions)
partition_count = len(producer.list_topics(target, CALL_TIMEOUT_S).topics[target].partitions)
assert partition_count > 0
polled = []
# Records in hand at a rebalance are read again, from the committed offsets, by whoever gets their partition.
consumer.subscribe([source], on_revoke=lambda *_: polled.clear())
while orders.is_alive():
    # librdkafka 2.16 can block for ever in send_offsets_to_transaction, whatever its timeout, once it has dropped the
    # broker that it takes for the group's coordinator. This logs where the copier stands, and ends it.
    faulthandler.dump_traceback_later(STALL_S_MAX, exit=True)
    polled.clear()
    message = consumer.poll(0.1)
    while message is not None:
        if message.error() is None:
            polled.append(message)
        message = consumer.poll(0) if len(polled) < RECORDS_MAX else None
    if not polled:
        continue
    is_committed = copy(polled)
    emit("committed" if is_committed else "aborted")
    if not is_committed:
        rewind()
    time.sleep(0.1)
