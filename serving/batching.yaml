# TF Serving's flags for each value of BATCHING. It refuses a batching file unless batching is on.
services:
  batching-false:
    command:
      - --model_config_file=/config/models.config
  batching-true:
    command:
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
