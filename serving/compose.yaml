# Stock TF Serving on a run folder, and a Redis for `trinity serve --state redis://127.0.0.1`:
#
#   TRINITY_ROOT="$PWD/trinity-demo" docker compose -f serving/compose.yaml up
#
# The ports are published on loopback only, as neither service asks for authentication.
services:
  trinity:
    image: tensorflow/serving:${TF_SERVING_TAG:-2.20.0}
    command:
      - --model_config_file=/config/models.config
      - --enable_batching=${BATCHING:-false}
      - --batching_parameters_file=${BATCHING:+/config/batching.config}
    ports:
      - 127.0.0.1:8500:8500
      - 127.0.0.1:8501:8501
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
