# For compose.yaml.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - /etc/quorate/alerts.yaml

scrape_configs:
  - job_name: quorate
    authorization:
      credentials_file: /dev/shm/metrics-token
    static_configs:
      - targets: ['node-a:9644', 'node-b:9644', 'node-c:9644']
