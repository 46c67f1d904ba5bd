# One node that needs nothing else:
#   quorate start --config config/single-node.yaml
# docs/configuration.md lists every setting.

data.dir: ./data
listeners: 127.0.0.1:9092
http.listener: 127.0.0.1:9644

# To serve other machines, replace the listener with these. Anyone who can reach the port can then use the broker.
# listeners: 0.0.0.0:9092
# advertised.listeners: broker.example.com:9092
# allow.anonymous: true

# For topics that do not say otherwise.
num.partitions: 3
log.retention.ms: 24h

# Memory for recent records.
memory.budget.bytes: 64MiB

# The largest value. Those above 256 KiB are kept in data.dir/objects: see docs/large-payloads.md.
payload.max.bytes: 100MB
