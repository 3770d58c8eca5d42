# learnd on port 8080, Prometheus on 9090 and Grafana on 3000, all on loopback only:
#   export LEARND_API_KEY=$(openssl rand -hex 24)
#   docker compose -f docker/compose.yaml up --build
name: learnd

services:
  learnd:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      LEARND_API_KEY: ${LEARND_API_KEY:?set it to a long random string}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["learnd:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Time to end open streams and snapshot large models.
    stop_grace_period: 1m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [learnd_api_key]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    # Anyone who reaches the port may look. Nobody may log in, so the default password opens nothing.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/learnd.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

secrets:
  # Prometheus reads no variables in its configuration, so it gets the key as a file.
  learnd_api_key:
    environment: LEARND_API_KEY

volumes:
  learnd:
  prometheus:
