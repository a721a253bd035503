# A file for holdfast.Open. Each comment gives the setting of Envoy that its line replaces.
# A route and its cluster become one pipeline.
#
# Envoy lengthens each ejection by the base time, and then takes the host back. This balancer doubles the
# time, and waits for a good probe. A retry always prefers an endpoint that it has not tried, and an empty
# answer from DNS keeps the last endpoints.
version: 1
pipelines:
  carts:
    - timeout: {timeout: 4s}        # the route's timeout: 4s
    - concurrency_limiter: {limit: 200}  # circuit_breakers: max_requests: 200
    - retry:
        max_retry_attempts: 2       # num_retries: 2
        should_handle: {statuses: [502-504]}  # retry_on: gateway-error,connect-failure,reset
        backoff: exponential
        delay: 25ms                 # retry_back_off: base_interval: 0.025s
        max_delay: 250ms            # max_interval: 0.25s
        use_jitter: true
    - balancer:
        endpoints: [{name: "http://carts.internal:8080", resolve: addresses}]  # type: STRICT_DNS
        should_handle: {statuses: [5xx]}
        consecutive_failures: 3     # outlier_detection: consecutive_5xx: 3
        break_duration: 20s         # base_ejection_time: 20s
        max_break_duration: 2m      # max_ejection_time: 120s
        max_ejected_ratio: 0.5      # max_ejection_percent: 50
    - timeout: {timeout: 1s}        # per_try_timeout: 1s
clients:
  carts/: {pipeline: carts, share_credentials: true}
