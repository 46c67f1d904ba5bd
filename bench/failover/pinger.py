"""Keeps one record in flight for each of some partitions, and times the gaps between its acknowledgements.

Arguments: CONFIG_JSON PARTITIONS_JSON PACE_MS. Each line of input is answered with a line about the time since the last
`"mark"`. A gap that is still open counts with its length so far.
"""

import collections
import json
import queue
import sys
import threading
import time

from confluent_kafka import Producer

producer = Producer(json.loads(sys.argv[1]))
partitions = [tuple(each) for each in json.loads(sys.argv[2])]
pace_s = float(sys.argv[3]) / 1000

mark_s = time.monotonic()
acknowledged_s = dict.fromkeys(partitions, mark_s)
longest_s = dict.fromkeys(partitions, 0.0)
# Partitions that have no acknowledgement yet for a record sent since the mark.
unproven = set(partitions)
errors = collections.Counter()
due = collections.deque((mark_s + pace_s * at / len(partitions), each) for at, each in enumerate(partitions))
orders = queue.SimpleQueue()


def send(partition):
    sent_s = time.monotonic()

    def on_delivery(error, _):
        now_s = time.monotonic()
        due.append((now_s + pace_s, partition))
        if error:
            errors[error.name()] += 1
            return
        longest_s[partition] = max(longest_s[partition], now_s - acknowledged_s[partition])
        acknowledged_s[partition] = now_s
        if sent_s >= mark_s:
            unproven.discard(partition)

    producer.produce(partition[0], b"x" * 100, partition=partition[1], on_delivery=on_delivery)


def report():
    now_s = time.monotonic()
    open_s = {each: now_s - acknowledged_s[each] for each in partitions}
    return {
        "longestGapMs": 1000 * max(max(longest_s[each], open_s[each]) for each in partitions),
        "openGapMs": 1000 * max(open_s.values()),
        "unprovenCount": len(unproven),
        "errors": errors,
    }


def read_orders():
    for line in sys.stdin:
        orders.put(json.loads(line))


threading.Thread(target=read_orders, daemon=True).start()
while True:
    while due and due[0][0] <= time.monotonic():
        send(due.popleft()[1])
    producer.poll(0.005)
    if not orders.empty():
        print(json.dumps(report()), flush=True)
        if orders.get() == "mark":
            mark_s = time.monotonic()
            longest_s = dict.fromkeys(partitions, 0.0)
            unproven = set(partitions)
