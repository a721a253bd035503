# Prometheus rules for Holdfast's metrics. docs/guides/monitoring.md explains them.
#
# After changing a threshold, run "promtool test rules alerts_test.yml". In the folder examples,
# "go test ./monitoring" checks every rule and panel against a real Prometheus, so a new one needs
# traffic from that service or its troubled_test.go. A new alert also needs a row in the guide, and
# cases in which it fires and stays quiet.
#
# A waiter reports its polls as a retry reports its attempts, under any name, so
# the retry rules select by strategy_kind.
groups:
  - name: holdfast
    rules:
      # A series starts at its first event, which increase() does not count. So
      # the first of these that applies is taken:
      #   1. The target was down when the window began: the rise since the last
      #      sample before that, unless a restart has made the count fall.
      #   2. The series is new in the window: its whole count.
      #   3. Its increase.
      # A counter that returns to its old value across a restart, within the window, shows no increase.
      - record: pipeline:resilience_executions:increase15m
        expr: |
          sum by (job, pipeline_name, error_type) (
            (
              max_over_time(resilience_pipeline_duration_seconds_count[15m])
              - (
                last_over_time(resilience_pipeline_duration_seconds_count[1h] offset 15m)
                and on (job, instance) up offset 15m == 0
              ) >= 0
            )
            or (
              max_over_time(resilience_pipeline_duration_seconds_count[15m])
              unless resilience_pipeline_duration_seconds_count offset 15m
            )
            or increase(resilience_pipeline_duration_seconds_count[15m])
          )

      # An attempt that a drain stopped is left out, so that a shutdown pages nobody.
      - record: strategy:resilience_retry_attempts:increase15m
        expr: |
          sum by (job, pipeline_name, strategy_name, attempt_number, event_severity) (
            (
              max_over_time(resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry", error_type!="drained"}[15m])
              - (
                last_over_time(resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry", error_type!="drained"}[1h] offset 15m)
                and on (job, instance) up offset 15m == 0
              ) >= 0
            )
            or (
              max_over_time(resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry", error_type!="drained"}[15m])
              unless resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry", error_type!="drained"} offset 15m
            )
            or increase(resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry", error_type!="drained"}[15m])
          )

      - record: pipeline:resilience_batch_changes:increase15m
        expr: |
          sum by (job, instance, pipeline_name, event_name) (
            (
              max_over_time(resilience_strategy_events_total{event_name=~"OnBatchPaused|OnBatchResumed"}[15m])
              - (
                last_over_time(resilience_strategy_events_total{event_name=~"OnBatchPaused|OnBatchResumed"}[1h] offset 15m)
                and on (job, instance) up offset 15m == 0
              ) >= 0
            )
            or (
              max_over_time(resilience_strategy_events_total{event_name=~"OnBatchPaused|OnBatchResumed"}[15m])
              unless resilience_strategy_events_total{event_name=~"OnBatchPaused|OnBatchResumed"} offset 15m
            )
            or increase(resilience_strategy_events_total{event_name=~"OnBatchPaused|OnBatchResumed"}[15m])
          )

      # The pauses that a process has begun and not resumed. A batch that gives up never resumes.
      - record: pipeline:resilience_batch_pauses:unresumed
        expr: |
          sum by (job, instance, pipeline_name) (
            resilience_strategy_events_total{event_name="OnBatchPaused"}
            or -1 * resilience_strategy_events_total{event_name="OnBatchResumed"}
          )

      - alert: HoldfastRetryStorm
        expr: |
          sum by (job, pipeline_name, strategy_name) (
            rate(resilience_strategy_events_total{strategy_kind="retry", event_name="OnRetry"}[5m])
          ) > 0.1
          and
          sum by (job, pipeline_name, strategy_name) (
            rate(resilience_strategy_events_total{strategy_kind="retry", event_name="OnRetry"}[5m])
          ) > 0.5 * sum by (job, pipeline_name, strategy_name) (
            rate(resilience_strategy_attempt_duration_seconds_count{strategy_kind="retry", attempt_number="0"}[5m])
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Pipeline {{ $labels.pipeline_name }} retries {{ $value | humanize }} times a second,
            which adds over half to its dependency's load.

      - alert: HoldfastRetriesExhausted
        expr: |
          sum by (job, pipeline_name, strategy_name) (strategy:resilience_retry_attempts:increase15m{event_severity="Error"})
          /
          sum by (job, pipeline_name, strategy_name) (strategy:resilience_retry_attempts:increase15m{attempt_number="0"})
          > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Pipeline {{ $labels.pipeline_name }} ran out of retries in {{ $value | humanizePercentage }} of its calls.

      - alert: HoldfastWaiterRunningOut
        expr: |
          pipeline:resilience_executions:increase15m{error_type=~"wait_attempts_exceeded|wait_time_exceeded"} > 0
        labels:
          severity: warning
        annotations:
          summary: A wait in pipeline {{ $labels.pipeline_name }} ended in {{ $labels.error_type }}.

      # A circuit that keeps failing its probes moves between these two states. An idle
      # one stays half open, so the alert also needs one of these signs of trouble:
      #   1. A scrape found a circuit open, or a call was rejected. The window is shorter
      #      than "for", so that one short break does not fire it.
      #   2. A circuit opened more than once, for calls too rare to be rejected.
      - alert: HoldfastCircuitOpen
        expr: |
          sum by (job, pipeline_name, strategy_name) (resilience_breaker_circuits{strategy_state=~"open|half_open"}) > 0
          and (
            sum by (job, pipeline_name, strategy_name) (max_over_time(resilience_breaker_circuits{strategy_state="open"}[90s])) > 0
            or
            sum by (job, pipeline_name, strategy_name) (rate(resilience_strategy_events_total{event_name="OnCircuitRejected"}[90s])) > 0
            or
            sum by (job, pipeline_name, strategy_name) (increase(resilience_strategy_events_total{event_name="OnCircuitOpened"}[10m])) > 1.5
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Pipeline {{ $labels.pipeline_name }} has {{ $value }} of its circuits open.

      # With "unless", it also fires for a nested pipeline that reports no executions.
      - alert: HoldfastLoadShed
        expr: |
          sum by (job, pipeline_name) (rate(resilience_strategy_events_total{event_name="OnRateLimiterRejected"}[5m])) > 0
          unless
          sum by (job, pipeline_name) (rate(resilience_strategy_events_total{event_name="OnRateLimiterRejected"}[5m]))
          <= 0.05 * sum by (job, pipeline_name) (rate(resilience_pipeline_duration_seconds_count[5m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The limiters of pipeline {{ $labels.pipeline_name }} refuse {{ $value | humanize }} calls a second.

      # It takes the fullest limiter. A healthy adaptive limit is so high that, in
      # a sum, one would hide any number of full ones.
      - alert: HoldfastLimiterSaturated
        expr: |
          max by (job, pipeline_name, strategy_name) (resilience_limiter_in_flight / resilience_limiter_limit >= 0.9)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Pipeline {{ $labels.pipeline_name }} uses {{ $value | humanizePercentage }} of its concurrency limit.

      # It waits longer than its window, so that one burst does not fire it.
      - alert: HoldfastBudgetExhausted
        expr: |
          sum by (job, pipeline_name, strategy_name) (rate(resilience_strategy_events_total{event_name="OnBudgetExhausted"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The budget of pipeline {{ $labels.pipeline_name }} refuses {{ $value | humanize }} retries or hedges a second.

      # Only a call can bring an endpoint back, so an idle pool is left out.
      - alert: HoldfastEndpointEjected
        expr: |
          sum by (job, pipeline_name, strategy_name, balancer_endpoint) (resilience_balancer_endpoint_status{strategy_state="ejected"}) > 0
          and on (job, pipeline_name, strategy_name)
          sum by (job, pipeline_name, strategy_name) (rate(resilience_balancer_endpoint_calls_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Pipeline {{ $labels.pipeline_name }} keeps endpoint {{ $labels.balancer_endpoint }} ejected.

      # A pool's own circuit is not among resilience_breaker_circuits. The window is
      # shorter than "for", so that a pool which falls idle does not fire it. It looks for
      # answers, since an endpoint with no weight counts as serving but gets no calls.
      - alert: HoldfastPoolDown
        expr: |
          sum by (job, pipeline_name, strategy_name) (resilience_balancer_endpoints{strategy_state="ejected"}) > 0
          and
          sum by (job, pipeline_name, strategy_name) (rate(resilience_balancer_endpoint_failures_total[90s])) > 0
          unless
          sum by (job, pipeline_name, strategy_name) (
            rate(resilience_balancer_endpoint_calls_total[90s]) > rate(resilience_balancer_endpoint_failures_total[90s])
            and ignoring (strategy_state) resilience_balancer_endpoint_status{strategy_state=~"serving|resting"} > 0
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The pool of pipeline {{ $labels.pipeline_name }} has no endpoint that answers.

      # Callers are served, so no error shows that the dependency is failing.
      - alert: HoldfastFailuresHidden
        expr: |
          sum by (job, pipeline_name) (
            rate(resilience_strategy_events_total{event_name=~"OnFallback|OnCacheStale", error_type!~"canceled|drained"}[5m])
          ) > 0
          unless
          sum by (job, pipeline_name) (
            rate(resilience_strategy_events_total{event_name=~"OnFallback|OnCacheStale", error_type!~"canceled|drained"}[5m])
          ) <= 0.05 * sum by (job, pipeline_name) (rate(resilience_pipeline_duration_seconds_count[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Pipeline {{ $labels.pipeline_name }} answers {{ $value | humanize }} calls a second with a fallback or a stale value.

      # Only a call can end an outage, so an idle pipeline is left out.
      - alert: HoldfastRedisUnavailable
        expr: |
          sum by (job, pipeline_name, strategy_name) (resilience_limiter_redis_unavailable) > 0
          unless on (job, pipeline_name)
          sum by (job, pipeline_name) (rate(resilience_pipeline_duration_seconds_count[90s])) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Pipeline {{ $labels.pipeline_name }} cannot reach Redis, so its shared limit is not in force.

      - alert: HoldfastReloadRefused
        expr: |
          sum by (job, pipeline_name) (resilience_registry_refused) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The file of {{ $labels.pipeline_name }} was refused by {{ $value }} of its processes, which keep their older settings.

      # A pause counts until it is resumed, or leaves the window. A process has one if either is true:
      #   1. Its unresumed pauses are above their lowest in the window, whatever older ones have ended.
      #   2. It has paused more often than resumed in the window. This finds its first pause, which
      #      starts the series. The margin is for increase(), which extrapolates.
      - alert: HoldfastBatchPaused
        expr: |
          sum by (job, pipeline_name) (
            pipeline:resilience_batch_pauses:unresumed - min_over_time(pipeline:resilience_batch_pauses:unresumed[15m]) > 0
            or
            sum by (job, instance, pipeline_name) (
              pipeline:resilience_batch_changes:increase15m{event_name="OnBatchPaused"}
              or -1 * pipeline:resilience_batch_changes:increase15m{event_name="OnBatchResumed"}
            ) > 0.5
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A batch of pipeline {{ $labels.pipeline_name }} paused for an outage, and has not resumed.
