# A file for holdfast.Open. Each comment gives the setting of a gRPC service config that its line replaces.
#
# gRPC stops retrying once half its tokens are gone, so capacity is half of maxTokens. It charges for each
# failure, and this budget only for a retry that fails. A hedgingPolicy becomes a hedge. Leave waitForReady
# and the sizes of messages in the service config.
version: 1
pipelines:
  catalog:
    - timeout: {timeout: 3s}        # timeout: "3s"
    - retry:
        max_retry_attempts: 3       # maxAttempts: 4
        backoff: exponential
        delay: 50ms                 # initialBackoff: "0.05s"
        multiplier: 3               # backoffMultiplier: 3
        max_delay: 1s               # maxBackoff: "1s"
        use_jitter: true
        should_handle: {codes: [UNAVAILABLE, ABORTED]}  # retryableStatusCodes
        budget: {capacity: 10, ratio: 0.2, window: 0s}  # retryThrottling: {maxTokens: 20, tokenRatio: 0.2}
clients:
  /shop.Catalog/: {pipeline: catalog, idempotent: true}  # name: [{service: shop.Catalog}]
