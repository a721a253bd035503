# A file for holdfast.Open. Each comment gives the setting of resilience4j that its line replaces.
# The layers are in the order that Spring's annotations have by default.
version: 1
pipelines:
  stock:
    - retry:
        max_retry_attempts: 2       # maxAttempts: 3
        delay: 200ms                # waitDuration: 200ms
        should_handle: &failures {statuses: [5xx]}  # retryExceptions: HttpServerErrorException, IOException, TimeoutException
    - breaker:
        sampling_calls: 20          # slidingWindowType: COUNT_BASED, slidingWindowSize: 20
        minimum_throughput: 10      # minimumNumberOfCalls: 10
        failure_ratio: 0.5          # failureRateThreshold: 50
        break_duration: 15s         # waitDurationInOpenState: 15s
        success_threshold: 3        # permittedNumberOfCallsInHalfOpenState: 3
        should_handle: *failures    # recordExceptions: the same three
    - timeout: {timeout: 2s}        # the time limiter's timeoutDuration: 2s
    - concurrency_limiter: {limit: 25}  # the bulkhead's maxConcurrentCalls: 25
clients:
  stock.example.com/: {pipeline: stock}
