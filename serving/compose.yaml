# Stock TF Serving on a run folder, and a Redis for `trinity serve --state redis://127.0.0.1`:
#
#   TRINITY_ROOT="$PWD/trinity-demo" docker compose -f serving/compose.yaml up
#
# BATCHING is true or false. TF Serving is on 9500 and 9501, as `trinity serve` takes 8500 and 8501.
# The ports are published on loopback only, as neither service asks for authentication.
services:
  trinity:
    image: tensorflow/serving:${TF_SERVING_TAG:-2.20.0}
    extends:
      file: batching.yaml
      service: batching-${BATCHING:-false}
    ports:
      - 127.0.0.1:${TF_SERVING_PORT:-9500}:8500
      - 127.0.0.1:${TF_SERVING_REST_PORT:-9501}:8501
    volumes:
      - ${TRINITY_ROOT:?set TRINITY_ROOT to the run folder's absolute path}/models:/models:ro
      - .:/config:ro
    restart: unless-stopped
  redis:
    image: redis:7
    command: redis-server --appendonly yes --appendfsync always
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - state:/data
    restart: unless-stopped
volumes:
  state:
