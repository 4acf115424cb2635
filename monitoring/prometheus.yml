# A whole Prometheus config for one rig. For more rigs, add their `http` addresses to `targets`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: songbox
    static_configs:
      - targets: ["127.0.0.1:9556"]
