version: 1
pipelines:
  checkout:
    - standard: {attempt_timeout: 1s}
