rule_files:
  - alerts.yml

scrape_configs:
  - job_name: heapledger
    scrape_interval: 15s
    # A collector that listens beyond loopback has a token:
    # authorization:
    #   credentials_file: /etc/prometheus/heapledger.token
    static_configs:
      - targets: ["127.0.0.1:9771"]
