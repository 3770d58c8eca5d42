# Three nodes on ports 8081 to 8083, on loopback only, and three NATS servers:
#   export LEARND_API_KEY=$(openssl rand -hex 24) NATS_PASSWORD=p$(openssl rand -hex 24)
#   docker compose -f docker/cluster/compose.yaml up --build
name: learnd-cluster

x-nats: &nats
  image: nats:2.12-alpine
  command: [--config, /etc/nats/nats.conf]
  restart: unless-stopped

x-nats-environment: &nats-environment
  NATS_PASSWORD: ${NATS_PASSWORD:?set it to a long random string that starts with a letter}
  ROUTE_0: nats://route:${NATS_PASSWORD}@nats-0:6222
  ROUTE_1: nats://route:${NATS_PASSWORD}@nats-1:6222
  ROUTE_2: nats://route:${NATS_PASSWORD}@nats-2:6222

x-node: &node
  build:
    context: ../..
    dockerfile: docker/Dockerfile
  environment:
    LEARND_API_KEY: ${LEARND_API_KEY:?set it to a long random string}
    LEARND_NATS_URL: nats://nats-0:4222,nats://nats-1:4222,nats://nats-2:4222
    LEARND_NATS_REPLICAS: "3"
    LEARND_NATS_USER: learnd
    LEARND_NATS_PASSWORD: ${NATS_PASSWORD}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on: [nats-0, nats-1, nats-2]
  restart: unless-stopped

services:
  nats-0:
    <<: *nats
    environment: {<<: *nats-environment, SERVER_NAME: nats-0}
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats-0:/data"]
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, SERVER_NAME: nats-1}
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, SERVER_NAME: nats-2}
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro", "nats-2:/data"]

  learnd-1:
    <<: *node
    ports: ["127.0.0.1:8081:8080"]
  learnd-2:
    <<: *node
    ports: ["127.0.0.1:8082:8080"]
  learnd-3:
    <<: *node
    ports: ["127.0.0.1:8083:8080"]

volumes:
  nats-0:
  nats-1:
  nats-2:
