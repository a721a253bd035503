version: 1
pipelines:
  users:
    - standard: {attempt_timeout: 500ms}
