"""A group member in a process of its own: `BROKERS TOPIC GROUP`. consumers.ts describes its input and output."""

import json
import os
import signal
import sys
import threading
import time

from confluent_kafka import Consumer, KafkaException

brokers, topic, group_id = sys.argv[1:]
death = None


def read_orders():
    global death
    for line in sys.stdin:
        death = json.loads(line)


def emit(event, message, **fields):
    place = {"partition": message.partition(), "offset": message.offset()}
    sys.stdout.write(json.dumps({"event": event, **place, **fields}) + "\n")
    sys.stdout.flush()


def die_if_due(moment, message):
    if death == moment:
        emit("dying", message)
        os.kill(os.getpid(), signal.SIGKILL)


consumer = Consumer(
    {
        "bootstrap.servers": brokers,
        "client.id": group_id,
        "group.id": group_id,
        "auto.offset.reset": "earliest",
        "check.crcs": True,
        # An offset may be committed only once its side effect has happened.
        "enable.auto.offset.store": False,
        "auto.commit.interval.ms": 200,
        "session.timeout.ms": 6000,
        "max.poll.interval.ms": 10000,
        "heartbeat.interval.ms": 500,
        "fetch.wait.max.ms": 200,
        "fetch.min.bytes": 65536,
        "reconnect.backoff.max.ms": 1000,
    }
)
consumer.subscribe([topic])
orders = threading.Thread(target=read_orders, daemon=True)
orders.start()
while orders.is_alive():
    message = consumer.poll(0.1)
    if message is None:
        continue
    if message.error():
        print(message.error(), file=sys.stderr)
        continue
    die_if_due("before-effect", message)
    emit("worked", message, value=message.value().decode("latin1"), clockMs=time.monotonic() * 1000)
    die_if_due("after-effect", message)
    try:
        consumer.store_offsets(message)
    except KafkaException as error:  # The partition has been taken away.
        print(error, file=sys.stderr)
consumer.close()
