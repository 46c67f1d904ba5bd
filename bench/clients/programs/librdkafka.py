"""librdkafka as the benchmark's producer or consumer. ../protocol.ts describes the input and output."""

import base64
import json
import os
import struct
import sys
import threading
import time
import traceback
from zlib import crc32

from confluent_kafka import Consumer, KafkaException, Producer

# Records handled between looks at the clock and at delivery reports.
CHUNK_RECORDS = 500
INT64 = struct.Struct(">Q")


class Writer:
    def __init__(self, topic, config, progress):
        self.topic = topic
        self.progress = progress
        self.keys = [key.encode() for key in setup["keys"]]
        self.filler = base64.b64decode(setup["fillerBase64"])
        self.timed = Producer({**config, "on_delivery": self.on_delivery})
        # A call into Python for each success would cost more than librdkafka itself, and only latency needs one.
        self.untimed = Producer({**config, "on_delivery": self.on_delivery, "delivery.report.only.error": True})
        for producer in (self.timed, self.untimed):
            producer.list_topics(topic)

    def on_delivery(self, error, message):
        if error:
            raise KafkaException(error)
        index = INT64.unpack_from(message.value())[0] - self.first_sequence
        self.latencies_us.append(int((time.monotonic() - self.start_s - index / self.rate) * 1e6))

    def answer(self, order):
        self.first_sequence, self.rate = order["firstSequence"], order["recordsPerSecond"]
        self.latencies_us = []
        producer = self.timed if self.rate else self.untimed
        count, count_max = 0, order["recordCountMax"]
        self.start_s = time.monotonic()
        while count < count_max and (elapsed_s := time.monotonic() - self.start_s) * 1000 < order["durationMs"]:
            if self.rate:
                due_count = int(elapsed_s * self.rate) + 1
            else:
                read_count = INT64.unpack(os.pread(self.progress, INT64.size, 0))[0] - self.first_sequence
                due_count = read_count + order["unreadRecordsMax"]
            due_count = max(count, min(due_count, count_max))
            count += self.send(producer, self.first_sequence + count, min(due_count - count, CHUNK_RECORDS))
            producer.poll(0.001 if count == due_count else 0)
        # Not flush(), which cuts the linger short and would flatter the last records.
        while len(producer) > 0:
            producer.poll(0.001)
        return {"recordCount": count, "seconds": time.monotonic() - self.start_s, "latenciesUs": self.latencies_us}

    def send(self, producer, first_sequence, count):
        """Returns how many records the client had room for."""
        produce, topic, pack, filler, keys = producer.produce, self.topic, INT64.pack, self.filler, self.keys
        key_count = len(keys)
        try:
            for sequence in range(first_sequence, first_sequence + count):
                produce(topic, pack(sequence) + filler, keys[sequence % key_count])
        except BufferError:
            producer.poll(0.005)
            return sequence - first_sequence
        return count

    def close(self):
        pass


class Reader:
    def __init__(self, topic, config, progress):
        self.progress = progress
        self.record_count = 0
        self.checksums = {}
        self.lock = threading.Lock()
        self.assigned = threading.Event()
        self.is_closing = False
        self.consumer = Consumer({**config, "group.id": topic})
        self.consumer.subscribe([topic], on_assign=lambda *_: self.assigned.set())
        self.thread = threading.Thread(target=self.read, daemon=True)
        self.thread.start()

    def read(self):
        checksums = self.checksums
        try:
            while not self.is_closing:
                messages = self.consumer.consume(CHUNK_RECORDS, 0.05)
                with self.lock:
                    for message in messages:
                        key = message.key()
                        if key is None:
                            raise KafkaException(message.error() or "a record has no key")
                        checksums[key] = crc32(message.value(), checksums.get(key, 0))
                    self.record_count += len(messages)
                if messages:
                    os.pwrite(self.progress, INT64.pack(self.record_count), 0)
            self.consumer.close()
        except Exception:
            traceback.print_exc()
            os._exit(1)  # sys.exit would end only this thread.

    def answer(self, _):
        with self.lock:
            checksums = {key.decode(): checksum for key, checksum in self.checksums.items()}
            return {"recordCount": self.record_count, "checksums": checksums}

    def close(self):
        self.is_closing = True
        self.thread.join()


setup = json.loads(sys.stdin.readline())
role = Writer if setup["role"] == "producer" else Reader
clients = {
    topic["name"]: role(
        topic["name"],
        {**setup["settings"], "bootstrap.servers": topic["bootstrapServers"]},
        os.open(topic["progressFile"], os.O_RDWR),
    )
    for topic in setup["topics"]
}
if role is Reader:
    for client in clients.values():
        client.assigned.wait()
print("{}", flush=True)
for line in sys.stdin:
    order = json.loads(line)
    print(json.dumps(clients[order["topic"]].answer(order)), flush=True)
for client in clients.values():
    client.close()
