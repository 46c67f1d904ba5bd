# Three zones on one machine, each with a node and an etcd member, and Prometheus. From the project's root:
#   export QUORATE_CLUSTER_SECRET=$(openssl rand -hex 32) QUORATE_METRICS_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker/compose.yaml up --build --wait
# Clients on the host connect to 127.0.0.1:9092, 9093 and 9094, and those on the network quorate_default to
# node-a:19092, node-b:19092 and node-c:19092. Prometheus is at http://127.0.0.1:9090.
name: quorate

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']

x-etcd: &etcd
  <<: *confined
  image: ${ETCD_IMAGE:-quay.io/coreos/etcd:v3.5.21}
  command:
    - etcd
    - --data-dir=/data
    - --listen-client-urls=http://0.0.0.0:2379
    - --listen-peer-urls=http://0.0.0.0:2380
    - --initial-cluster=a=http://etcd-a:2380,b=http://etcd-b:2380,c=http://etcd-c:2380
    - --auto-compaction-retention=1h
  networks: [etcd]
  healthcheck:
    test: [CMD, etcdctl, endpoint, health]
    interval: 2s
    retries: 30

x-node: &node
  <<: *confined
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args: [BASE_IMAGE, BUILD_IMAGE]
  read_only: true
  # Time to hand its partitions over.
  stop_grace_period: 30s
  networks: [default, etcd]
  depends_on:
    etcd-a: { condition: service_healthy }
    etcd-b: { condition: service_healthy }
    etcd-c: { condition: service_healthy }
  environment:
    QUORATE_CLUSTER_SECRET: ${QUORATE_CLUSTER_SECRET:?set it to any long random text}
    QUORATE_METRICS_TOKEN: ${QUORATE_METRICS_TOKEN:?set it to any long random text}
    # Without it, each node makes its own.
    QUORATE_ADMIN_TOKEN: ${QUORATE_ADMIN_TOKEN:-}
    QUORATE_ETCD_ENDPOINTS: http://etcd-a:2379,http://etcd-b:2379,http://etcd-c:2379
    QUORATE_PEER_LISTENER: 0.0.0.0:9192
    # The ports are published on the host's loopback address only.
    QUORATE_ALLOW_ANONYMOUS: 'true'

services:
  etcd-a:
    <<: *etcd
    environment:
      ETCD_NAME: a
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-a:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-a:2380
    volumes: ['etcd-a:/data']

  node-a:
    <<: *node
    command: >-
      start --node-id 0 --zone a --advertise-peer node-a:9192
      --listen :9092 --advertise 127.0.0.1:9092 --listen :19092 --advertise node-a:19092
    ports: ['127.0.0.1:9092:9092', '127.0.0.1:9644:9644']
    volumes: ['node-a:/data']

  etcd-b:
    <<: *etcd
    environment:
      ETCD_NAME: b
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-b:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-b:2380
    volumes: ['etcd-b:/data']

  node-b:
    <<: *node
    command: >-
      start --node-id 1 --zone b --advertise-peer node-b:9192
      --listen :9093 --advertise 127.0.0.1:9093 --listen :19092 --advertise node-b:19092
    ports: ['127.0.0.1:9093:9093', '127.0.0.1:9645:9644']
    volumes: ['node-b:/data']

  etcd-c:
    <<: *etcd
    environment:
      ETCD_NAME: c
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-c:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-c:2380
    volumes: ['etcd-c:/data']

  node-c:
    <<: *node
    command: >-
      start --node-id 2 --zone c --advertise-peer node-c:9192
      --listen :9094 --advertise 127.0.0.1:9094 --listen :19092 --advertise node-c:19092
    ports: ['127.0.0.1:9094:9094', '127.0.0.1:9646:9644']
    volumes: ['node-c:/data']

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    # Prometheus takes a token only from a file, and older engines cannot copy a Compose secret in for its user.
    entrypoint: [sh, -c, 'printf %s "$$METRICS_TOKEN" > /dev/shm/metrics-token && exec prometheus "$$@"', sh]
    environment:
      METRICS_TOKEN: ${QUORATE_METRICS_TOKEN:-}
    command: [--config.file=/etc/quorate/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ['127.0.0.1:9090:9090']
    volumes:
      - ./prometheus.yaml:/etc/quorate/prometheus.yaml:ro
      - ../config/alerts.yaml:/etc/quorate/alerts.yaml:ro
      - prometheus:/prometheus

networks:
  # etcd asks for no login, so only the nodes can reach it.
  etcd: { internal: true }

volumes:
  etcd-a:
  node-a:
  etcd-b:
  node-b:
  etcd-c:
  node-c:
  prometheus:
