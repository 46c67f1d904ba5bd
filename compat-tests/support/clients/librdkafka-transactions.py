"""Runs numbered transactions until stdin closes: `BOOTSTRAP TOPIC`. See ../transaction-run.ts."""

import itertools
import sys
import threading

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

bootstrap, topic = sys.argv[1:]
group = Consumer({"bootstrap.servers": bootstrap, "group.id": topic}).consumer_group_metadata()
# With every broker down, librdkafka 2.16 bootstraps again, and can then send offsets to a broker handle that it has closed.
producer = Producer(
    {"bootstrap.servers": bootstrap, "transactional.id": topic, "linger.ms": 0, "metadata.recovery.strategy": "none"}
)
producer.init_transactions()
producer.list_topics(topic)
stdin_reader = threading.Thread(target=sys.stdin.read, daemon=True)
stdin_reader.start()

for number in itertools.takewhile(lambda _: stdin_reader.is_alive(), itertools.count()):
    producer.begin_transaction()
    for partition in range(3):
        producer.produce(topic, str(number), partition=partition)
    outcome = "aborted" if number % 3 == 2 else "committed"
    try:
        producer.send_offsets_to_transaction([TopicPartition(topic, 0, number)], group)
        producer.flush()
        if outcome == "committed":
            producer.commit_transaction()
    except KafkaException as error:
        if not error.args[0].txn_requires_abort():
            raise
        outcome = "aborted"
    if outcome == "aborted":
        producer.abort_transaction()
    print(outcome, flush=True)
