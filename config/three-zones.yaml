# What the nodes of a three-zone cluster share. Each adds its own identity and addresses:
#   export QUORATE_CLUSTER_SECRET=... QUORATE_ADMIN_TOKEN=...   # the same on every node
#   quorate start --config config/three-zones.yaml \
#     --node-id 1 --zone zone-a --advertise 10.0.1.10:9092 --advertise-peer 10.0.1.10:9192
# docs/configuration.md lists every setting.

data.dir: /var/lib/quorate

etcd:
  # One member in each zone, so that elections survive the loss of any zone.
  endpoints:
    - http://10.0.1.5:2379
    - http://10.0.2.5:2379
    - http://10.0.3.5:2379
  prefix: /quorate/

# Clients are not authenticated and traffic is not encrypted: keep these ports on a private network, or see
# docs/security.md.
listeners: 0.0.0.0:9092
allow.anonymous: true
peer.listener: 0.0.0.0:9192

# Off loopback /metrics needs a token. Set QUORATE_METRICS_TOKEN, and give the same value to Prometheus.
http.listener: 0.0.0.0:9644

# Tiered topics and large payloads need a store that every node shares: see docs/object-storage.md.
# object.store.url: s3://my-bucket/quorate

# A write is acknowledged once two of its three replicas hold it on disk.
default.replication.factor: 3
num.partitions: 12
auto.create.topics.enable: false
log.retention.ms: 24h
memory.budget.bytes: 256MiB
