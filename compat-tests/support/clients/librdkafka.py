"""Drives librdkafka for the tests: `produce|consume TOPIC CONFIG_JSON`, with a JSON object on each line in and out.

Both modes finish cleanly when stdin closes.
"""

import json
import queue
import sys
import threading
import time

from confluent_kafka import Consumer, KafkaError, Producer


def emit(event, **fields):
    sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")


def on_error(error):
    emit("error", text=str(error), fatal=error.fatal() or error.code() == KafkaError._FATAL)


def with_callbacks(config):
    """A `token` in the config is for OAUTHBEARER."""
    token = config.pop("token", None)
    oauth = {} if token is None else {"oauth_cb": lambda _: (token, time.time() + 3600)}
    return {**config, **oauth, "error_cb": on_error}


def to_hex(value):
    return None if value is None else value.hex()


def produce(topic, config):
    def on_delivery(error, message):
        if error:
            emit("error", text=str(error), fatal=True)
        else:
            emit("delivered", value=to_hex(message.value()), partition=message.partition(), offset=message.offset())

    def read_lines():
        for line in sys.stdin:
            lines.put(line)
        lines.put(None)

    producer = Producer(with_callbacks(config))
    lines = queue.SimpleQueue()
    threading.Thread(target=read_lines, daemon=True).start()
    while True:
        if lines.empty():
            producer.poll(0.005)
            sys.stdout.flush()
            continue
        line = lines.get()
        if line is None:
            break
        record = json.loads(line)
        producer.produce(
            topic,
            key=record["key"],
            value=None if record["value"] is None else bytes.fromhex(record["value"]),
            headers=[tuple(header) for header in record["headers"]],
            timestamp=record["timestampMs"],
            on_delivery=on_delivery,
        )
    producer.flush()


def consume(topic, config):
    def report(event):
        return lambda _, partitions: emit(event, partitions=[each.partition for each in partitions])

    consumer = Consumer(with_callbacks(config))
    consumer.subscribe([topic], on_assign=report("assigned"), on_revoke=report("revoked"))
    stdin_reader = threading.Thread(target=sys.stdin.read, daemon=True)
    stdin_reader.start()
    while stdin_reader.is_alive():
        message = consumer.poll(0)
        if message is None:
            sys.stdout.flush()
            message = consumer.poll(0.05)
        if message is None:
            continue
        if message.error():
            on_error(message.error())
            continue
        emit(
            "message",
            key=(message.key() or b"").decode(),
            value=to_hex(message.value()),
            headers=[[name, (value or b"").decode()] for name, value in message.headers() or []],
            timestampMs=message.timestamp()[1],
            partition=message.partition(),
            offset=message.offset(),
        )
    consumer.close()


mode, topic_name, config_json = sys.argv[1:]
{"produce": produce, "consume": consume}[mode](topic_name, json.loads(config_json))
