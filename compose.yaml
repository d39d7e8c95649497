# The whole system on one machine. docs/operations.md explains it.
#
#   TRINITY_LOG="$PWD/impressions" docker compose up --build
#
# Ports are published on loopback only, as no service asks for authentication.
x-trinity: &trinity
  build: .
  init: true
  restart: unless-stopped

services:
  daily:
    <<: *trinity
    # Hourly: a call with no complete new day does nothing, and one that fails is tried again.
    entrypoint: [sh, -c]
    command: ["while true; do trinity run --data log --root run; sleep 3600; done"]
    volumes:
      - ${TRINITY_LOG:?set TRINITY_LOG to the absolute path of the log's folder}:/work/log:ro
      - run:/work/run
    healthcheck: # The others wait for a first model.
      test: ["CMD-SHELL", "ls run/models/trinity/*/saved_model.pb"]
      interval: 10s
      start_period: 24h

  ranking:
    <<: *trinity
    command: [serve, --root, run, --state, "redis://redis", --host, 0.0.0.0, --insecure]
    ports:
      - 127.0.0.1:8500:8500
      - 127.0.0.1:8501:8501
    volumes:
      - run:/work/run
    depends_on:
      daily: { condition: service_healthy }
      redis: { condition: service_healthy }

  redis:
    image: redis:7
    command: redis-server --appendonly yes --appendfsync always
    volumes:
      - state:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep PONG"]
      interval: 5s
      start_period: 1h
    restart: unless-stopped

  tf-serving:
    image: tensorflow/serving:${TF_SERVING_TAG:-2.20.0}
    environment:
      MODEL_NAME: trinity
      MODEL_BASE_PATH: /work/run/models
    ports:
      - 127.0.0.1:9500:8500
      - 127.0.0.1:9501:8501
    volumes:
      - run:/work/run:ro
    depends_on:
      daily: { condition: service_healthy }
    restart: unless-stopped

volumes:
  run:
  state:
