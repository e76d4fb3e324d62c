global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [rules.yaml]

# The rules know the processes by these job names.
scrape_configs:
  - job_name: shadow-proxy
    static_configs:
      - targets: ["proxy:8081"]

  - job_name: shadow-evaluator
    dns_sd_configs:
      - { names: [evaluator], type: A, port: 8082 }

  - job_name: shadow-server
    authorization:
      credentials_file: /run/secrets/read_token
    static_configs:
      - targets: ["server:8090"]
