"""Retries and dead letters for a librdkafka consumer: python3 retries.py BROKERS URL GROUP TOPIC

The handler prints each record. It fails one whose value is "flaky" at its first attempt, and "poison" for good.
docs/retries.md explains the steps. One thread does everything, so no two handlers run at once.
"""

import base64
import hashlib
import json
import random
import sys
import time
import urllib.error
import urllib.parse
import urllib.request

from confluent_kafka import Consumer, TopicPartition

BROKERS, URL, GROUP, TOPIC = sys.argv[1:]
POLL_SECONDS = 0.2


class NotRetriable(Exception):
    pass


class Lost(Exception):
    """The broker says that this member does not own the partition."""


def handle(partition, offset, key, value, attempt):
    if value == b"poison":
        raise NotRetriable("it cannot be parsed")
    if value == b"flaky" and attempt == 1:
        raise TimeoutError("the database is slow")
    print(json.dumps({"partition": partition, "offset": offset, "attempt": attempt}), flush=True)


def call(verb, **body):
    """Any of these calls may be repeated. If the broker stays away, the error ends the program, which loses nothing."""
    url = f"{URL}/v1/groups/{urllib.parse.quote(GROUP, safe='')}/{verb}"
    data = json.dumps({"memberId": consumer.memberid() or "", **body}).encode()
    for failures in range(12):
        try:
            request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
            with urllib.request.urlopen(request, timeout=15) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code == 409:
                raise Lost() from error
            if error.code < 500 and error.code != 429:
                raise
        except OSError:
            pass
        time.sleep(random.uniform(0, min(0.1 * 2**failures, 5)))
    raise ConnectionError(f"{url} does not answer")


def key_name(key):
    return None if key is None else base64.b64encode(key if len(key) <= 64 else hashlib.sha256(key).digest()).decode()


class Owned:
    """One partition, from when the member gains it."""

    def __init__(self, partition):
        self.place = {"topic": TOPIC, "partition": partition}
        (state,) = call("retries:describe", partitions=[self.place])["partitions"]
        self.waiting, self.paused, self.last_offset = state["waiting"] > 0, state["paused"], state["lastOffset"]
        self.keys, self.has_commit = set(state["pausedKeys"]), state["committedOffset"] is not None
        self.position = {}
        self.parked = False

    def take(self, message):
        offset, key = message.offset(), message.key()
        is_held = False
        if self.paused or offset <= self.last_offset or key_name(key) in self.keys:
            answer = call("retries:hold", **self.place, offset=offset)
            if answer["nextOffset"] <= offset:
                return self.park(offset)
            if not answer["keyPaused"]:
                self.keys.discard(key_name(key))
            is_held = offset in answer["held"]
        if not is_held:
            self.attempt(offset, key, message.value(), 1)
        consumer.store_offsets(message)
        self.position = {"position": offset + 1}

    def park(self, offset):
        here = TopicPartition(TOPIC, self.place["partition"], offset)
        consumer.pause([here])
        consumer.seek(here)
        self.parked = self.waiting = True

    def attempt(self, offset, key, value, attempt):
        """Returns None if the record succeeded, and otherwise which later records must wait."""
        try:
            return handle(self.place["partition"], offset, key, value, attempt)
        except Exception as error:
            if not self.has_commit:
                call("retries:settle", **self.place, offsets=[], position=offset)
                self.has_commit = True
            failure = {"error": str(error), "errorClass": type(error).__name__, "retriable": not isinstance(error, NotRetriable)}
            paused = call("messages:fail", **self.place, offset=offset, **failure)["paused"]
            self.waiting, self.last_offset = True, max(self.last_offset, offset)
            self.paused |= paused == "partition"
            if paused == "key":
                self.keys.add(key_name(key))
            return paused

    def redeliver(self):
        due = call("retries:fetch", **self.place, **self.position)
        self.waiting, self.paused = due["waiting"] > 0, due["paused"]
        if self.parked and not self.paused:
            consumer.resume([TopicPartition(TOPIC, self.place["partition"])])
            self.parked = False
        succeeded, failed_keys = [], set()
        for message in due["messages"]:
            key, value = (None if message[part] is None else base64.b64decode(message[part]) for part in ("key", "value"))
            if key in failed_keys:
                continue
            paused = self.attempt(message["offset"], key, value, message["attempt"])
            if paused is None:
                succeeded.append(message["offset"])
            elif paused == "key":
                failed_keys.add(key)
            elif paused == "partition":
                break
        if due["messages"]:
            call("retries:settle", **self.place, offsets=succeeded)
        return len(succeeded) > 0


def forget(_, partitions):
    for each in partitions:
        state = owned.pop(each.partition, None)
        if state is not None and state.parked:
            consumer.resume([each])


def owner_of(partition):
    if partition not in owned:
        owned[partition] = Owned(partition)
    return owned[partition]


owned = {}
# Only `take` stores offsets, so no commit passes a record that is neither handled nor set aside.
consumer = Consumer({"bootstrap.servers": BROKERS, "group.id": GROUP, "auto.offset.reset": "earliest", "enable.auto.offset.store": False})
consumer.subscribe([TOPIC], on_revoke=forget, on_lost=forget)
due_at = 0
while True:
    message = consumer.poll(max(0, due_at - time.monotonic()))
    if message is not None and message.error() is None:
        try:
            owner_of(message.partition()).take(message)
        except Lost:
            owned.pop(message.partition(), None)
            consumer.seek(TopicPartition(TOPIC, message.partition(), message.offset()))
    if time.monotonic() >= due_at:
        due_at = time.monotonic() + POLL_SECONDS
        for each in consumer.assignment():
            try:
                if owner_of(each.partition).waiting and owned[each.partition].redeliver():
                    due_at = 0
            except Lost:
                forget(consumer, [each])
