apiVersion: 1
datasources:
  - name: Prometheus # the name that Ray's own dashboards look for
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
