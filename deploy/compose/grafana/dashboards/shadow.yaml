apiVersion: 1
providers:
  - name: Shadow
    type: file
    options:
      path: /etc/grafana/dashboards
