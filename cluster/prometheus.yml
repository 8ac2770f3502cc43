global:
  scrape_interval: 5s

scrape_configs:
  - job_name: ray
    authorization: &token
      type: Bearer
      credentials_file: /token/token
    # The head lists every node, and its own two further endpoints.
    http_sd_configs:
      - url: http://head:8265/api/prometheus/sd
        refresh_interval: 5s
        authorization: *token
