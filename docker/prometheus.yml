global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: learnd
    authorization:
      # A key with only the role "monitor" is enough, if it is not limited to some models.
      credentials_file: /run/secrets/learnd_api_key
    static_configs:
      - targets: ["learnd:8080"]
