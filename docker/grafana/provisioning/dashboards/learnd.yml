apiVersion: 1

providers:
  - name: learnd
    type: file
    options:
      path: /etc/grafana/dashboards
