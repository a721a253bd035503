# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a storm fires once it has lasted, and ends
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Information"}'
        values: 0+60x20 1260+60x20
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", event_name="OnRetry"}'
        values: 0+120x20 2400x20
    alert_rule_test:
      - eval_time: 4m
        alertname: HoldfastRetryStorm
        exp_alerts: []
      - eval_time: 15m
        alertname: HoldfastRetryStorm
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: db, severity: warning}
            exp_annotations:
              summary: Pipeline stock retries 2 times a second, which adds over half to its dependency's load.
      - eval_time: 30m
        alertname: HoldfastRetryStorm
        exp_alerts: []

  - name: a small share of retries is no storm
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Information"}'
        values: 0+6000x20
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", event_name="OnRetry"}'
        values: 0+600x20
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastRetryStorm
        exp_alerts: []

  - name: a trickle of retries is no storm
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Information"}'
        values: 0+1x20
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", event_name="OnRetry"}'
        values: 0+3x20
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastRetryStorm
        exp_alerts: []

  - name: unlimited retries are a storm though no new call starts
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Warning"}'
        values: 5x20
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", event_name="OnRetry"}'
        values: 0+60x20
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastRetryStorm
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: db, severity: warning}
            exp_annotations:
              summary: Pipeline stock retries 1 times a second, which adds over half to its dependency's load.

  - name: polling sets off nothing, with or without a name or an error
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="waiter", attempt_number="0", event_severity="Warning", error_type="not_found"}'
        values: 0+60x30
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="waiter", event_name="OnRetry", error_type="not_found"}'
        values: 0+60x30
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="waiter", event_name="OnRetry"}'
        values: 0+600x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="retry-until-ready", attempt_number="0", event_severity="Warning", error_type="not_found"}'
        values: 0+60x30
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="retry-until-ready", event_name="OnRetry", error_type="not_found"}'
        values: 0+60x30
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="retry-until-ready", event_name="OnRetry"}'
        values: 0+600x30
    alert_rule_test:
      - eval_time: 20m
        alertname: HoldfastRetryStorm
        exp_alerts: []
      - eval_time: 20m
        alertname: HoldfastRetriesExhausted
        exp_alerts: []
      - eval_time: 20m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []

  - name: a wait that runs out is not exhausted retries
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="ready", attempt_number="0", event_severity="Warning"}'
        values: 0+1x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="report", strategy_kind="waiter", strategy_name="ready", attempt_number="5", event_severity="Error"}'
        values: 0+1x30
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_attempts_exceeded"}'
        values: 0+1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: HoldfastRetriesExhausted
        exp_alerts: []
      - eval_time: 20m
        alertname: HoldfastWaiterRunningOut
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: report, error_type: wait_attempts_exceeded, severity: warning}
            exp_annotations:
              summary: A wait in pipeline report ended in wait_attempts_exceeded.

  - name: a waiter does not hide the storm of a retry inside it
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="waiter", strategy_name="ready", attempt_number="0", event_severity="Information"}'
        values: 0+6000x20
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Information"}'
        values: 0+60x20
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", event_name="OnRetry"}'
        values: 0+120x20
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastRetryStorm
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: db, severity: warning}
            exp_annotations:
              summary: Pipeline stock retries 2 times a second, which adds over half to its dependency's load.

  - name: a tenth of the calls run out of retries
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Information"}'
        values: 0+90x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Warning"}'
        values: 0+10x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="3", event_severity="Error"}'
        values: 0+10x30
    alert_rule_test:
      - eval_time: 4m
        alertname: HoldfastRetriesExhausted
        exp_alerts: []
      - eval_time: 20m
        alertname: HoldfastRetriesExhausted
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: db, severity: critical}
            exp_annotations:
              summary: Pipeline stock ran out of retries in 10% of its calls.

  - name: a hundredth of the calls run out of retries
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Information"}'
        values: 0+99x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Warning"}'
        values: 0+1x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="3", event_severity="Error"}'
        values: 0+1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: HoldfastRetriesExhausted
        exp_alerts: []

  - name: the only call of a quiet pipeline runs out of retries
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Warning"}'
        values: _x20 1x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="3", event_severity="Error"}'
        values: _x20 1x30
    alert_rule_test:
      - eval_time: 27m
        alertname: HoldfastRetriesExhausted
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: db, severity: critical}
            exp_annotations:
              summary: Pipeline stock ran out of retries in 100% of its calls.
      - eval_time: 40m
        alertname: HoldfastRetriesExhausted
        exp_alerts: []

  - name: the first wait to run out fires, and so does a later one
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_time_exceeded"}'
        values: _x20 1x29 2x20
    alert_rule_test:
      - eval_time: 19m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []
      - eval_time: 21m
        alertname: HoldfastWaiterRunningOut
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: report, error_type: wait_time_exceeded, severity: warning}
            exp_annotations:
              summary: A wait in pipeline report ended in wait_time_exceeded.
      - eval_time: 40m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []
      - eval_time: 51m
        alertname: HoldfastWaiterRunningOut
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: report, error_type: wait_time_exceeded, severity: warning}
            exp_annotations:
              summary: A wait in pipeline report ended in wait_time_exceeded.

  - name: a wait runs out after a restart
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_time_exceeded"}'
        values: 7x29 stale _x4 1x20
    alert_rule_test:
      - eval_time: 29m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []
      - eval_time: 36m
        alertname: HoldfastWaiterRunningOut
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: report, error_type: wait_time_exceeded, severity: warning}
            exp_annotations:
              summary: A wait in pipeline report ended in wait_time_exceeded.

  - name: a failed scrape does not revive an old wait
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_time_exceeded"}'
        values: 1x29 stale _x4 1x30
      - series: 'up{job="shop", instance="a"}'
        values: 1x29 0x4 1x30
    alert_rule_test:
      - eval_time: 47m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []

  - name: the first wait to run out after the target was down fires at once
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_time_exceeded"}'
        values: _x31 1x30
      - series: 'up{job="shop", instance="a"}'
        values: 0x29 1x31
    alert_rule_test:
      - eval_time: 31m
        alertname: HoldfastWaiterRunningOut
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: report, error_type: wait_time_exceeded, severity: warning}
            exp_annotations:
              summary: A wait in pipeline report ended in wait_time_exceeded.
      - eval_time: 47m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []

  - name: a wait that ran out while the target was down fires when it is back
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_time_exceeded"}'
        values: 1x19 stale _x19 2x30
      - series: 'up{job="shop", instance="a"}'
        values: 1x19 0x19 1x30
    alert_rule_test:
      - eval_time: 40m
        alertname: HoldfastWaiterRunningOut
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: report, error_type: wait_time_exceeded, severity: warning}
            exp_annotations:
              summary: A wait in pipeline report ended in wait_time_exceeded.
      - eval_time: 56m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []

  - name: a wait runs out after a restart that took longer than the window
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_time_exceeded"}'
        values: 7x19 stale _x19 1x30
      - series: 'up{job="shop", instance="a"}'
        values: 1x19 0x19 1x30
    alert_rule_test:
      - eval_time: 40m
        alertname: HoldfastWaiterRunningOut
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: report, error_type: wait_time_exceeded, severity: warning}
            exp_annotations:
              summary: A wait in pipeline report ended in wait_time_exceeded.

  - name: retries that run out after the target was down fire on time
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Warning"}'
        values: _x31 1x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="3", event_severity="Error"}'
        values: _x31 1x30
      - series: 'up{job="shop", instance="a"}'
        values: 0x29 1x31
    alert_rule_test:
      - eval_time: 37m
        alertname: HoldfastRetriesExhausted
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: db, severity: critical}
            exp_annotations:
              summary: Pipeline stock ran out of retries in 100% of its calls.

  - name: a failed scrape does not revive old exhausted retries
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="0", event_severity="Warning"}'
        values: 1x29 stale _x19 1x30
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="stock", strategy_kind="retry", strategy_name="db", attempt_number="3", event_severity="Error"}'
        values: 1x29 stale _x19 1x30
      - series: 'up{job="shop", instance="a"}'
        values: 1x29 0x19 1x30
    alert_rule_test:
      - eval_time: 58m
        alertname: HoldfastRetriesExhausted
        exp_alerts: []

  - name: a wait that fails or is cancelled has not run out
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="wait_failed"}'
        values: 0+1x30
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="report", error_type="canceled"}'
        values: 0+1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: HoldfastWaiterRunningOut
        exp_alerts: []

  - name: a circuit that fails its probes fires until it closes
    interval: 1m
    input_series:
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="open"}'
        values: 1 0 1 0 1 0x5
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="half_open"}'
        values: 0 1 0 1 0 0x5
    alert_rule_test:
      - eval_time: 1m
        alertname: HoldfastCircuitOpen
        exp_alerts: []
      - eval_time: 3m
        alertname: HoldfastCircuitOpen
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: breaker, severity: critical}
            exp_annotations:
              summary: Pipeline stock has 1 of its circuits open.
      - eval_time: 6m
        alertname: HoldfastCircuitOpen
        exp_alerts: []

  - name: a circuit that gets no call after its break is quiet
    interval: 1m
    input_series:
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="open"}'
        values: 0x10 1 0x1440
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="half_open"}'
        values: 0x11 1x1440
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", event_name="OnCircuitOpened"}'
        values: 1x10 2x1440
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", event_name="OnCircuitRejected"}'
        values: 0x10 9x1440
    alert_rule_test:
      - eval_time: 13m
        alertname: HoldfastCircuitOpen
        exp_alerts: []
      - eval_time: 14m
        alertname: HoldfastCircuitOpen
        exp_alerts: []
      - eval_time: 24h
        alertname: HoldfastCircuitOpen
        exp_alerts: []

  - name: rare calls that all fail as probes fire until they stop
    interval: 1m
    input_series:
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="open"}'
        values: 0x50
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="half_open"}'
        values: 1x50
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", event_name="OnCircuitOpened"}'
        values: 1x2 2x2 3x2 4x2 5x2 6x35
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastCircuitOpen
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: breaker, severity: critical}
            exp_annotations:
              summary: Pipeline stock has 1 of its circuits open.
      - eval_time: 30m
        alertname: HoldfastCircuitOpen
        exp_alerts: []

  - name: a circuit that rejects calls while its probes hang fires
    interval: 1m
    input_series:
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="open"}'
        values: 0x10
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="half_open"}'
        values: 1x10
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", event_name="OnCircuitRejected"}'
        values: 0+60x10
    alert_rule_test:
      - eval_time: 5m
        alertname: HoldfastCircuitOpen
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: breaker, severity: critical}
            exp_annotations:
              summary: Pipeline stock has 1 of its circuits open.

  - name: a short break and a circuit isolated by hand are quiet
    interval: 1m
    input_series:
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="open"}'
        values: 0 0 1 1 0x5
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="closed"}'
        values: 1 1 0 0 1x5
      - series: 'resilience_breaker_circuits{job="shop", instance="a", pipeline_name="stock", strategy_name="breaker", strategy_state="isolated"}'
        values: 1x9
    alert_rule_test:
      - eval_time: 3m
        alertname: HoldfastCircuitOpen
        exp_alerts: []
      - eval_time: 4m
        alertname: HoldfastCircuitOpen
        exp_alerts: []

  - name: a tenth of the calls are shed, and then none
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter", event_name="OnRateLimiterRejected"}'
        values: 0+60x20 1200x20
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="stock"}'
        values: 0+600x41
    alert_rule_test:
      - eval_time: 4m
        alertname: HoldfastLoadShed
        exp_alerts: []
      - eval_time: 15m
        alertname: HoldfastLoadShed
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, severity: critical}
            exp_annotations:
              summary: The limiters of pipeline stock refuse 1 calls a second.
      - eval_time: 30m
        alertname: HoldfastLoadShed
        exp_alerts: []

  - name: a hundredth of the calls are shed
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter", event_name="OnRateLimiterRejected"}'
        values: 0+60x20
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="stock"}'
        values: 0+6000x20
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastLoadShed
        exp_alerts: []

  - name: a nested pipeline sheds, and reports no executions
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter", event_name="OnRateLimiterRejected"}'
        values: 0+60x20
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastLoadShed
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, severity: critical}
            exp_annotations:
              summary: The limiters of pipeline stock refuse 1 calls a second.

  - name: a limiter stays nearly full, and then drains
    interval: 1m
    input_series:
      - series: 'resilience_limiter_in_flight{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter"}'
        values: 19x10 10x10
      - series: 'resilience_limiter_limit{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter"}'
        values: 20x21
    alert_rule_test:
      - eval_time: 4m
        alertname: HoldfastLimiterSaturated
        exp_alerts: []
      - eval_time: 8m
        alertname: HoldfastLimiterSaturated
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: limiter, severity: warning}
            exp_annotations:
              summary: Pipeline stock uses 95% of its concurrency limit.
      - eval_time: 18m
        alertname: HoldfastLimiterSaturated
        exp_alerts: []

  - name: a healthy instance does not hide a full one
    interval: 1m
    input_series:
      - series: 'resilience_limiter_in_flight{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter"}'
        values: 20x10
      - series: 'resilience_limiter_limit{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter"}'
        values: 20x10
      - series: 'resilience_limiter_in_flight{job="shop", instance="b", pipeline_name="stock", strategy_name="limiter"}'
        values: 5x10
      - series: 'resilience_limiter_limit{job="shop", instance="b", pipeline_name="stock", strategy_name="limiter"}'
        values: 100000x10
    alert_rule_test:
      - eval_time: 8m
        alertname: HoldfastLimiterSaturated
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: limiter, severity: warning}
            exp_annotations:
              summary: Pipeline stock uses 100% of its concurrency limit.

  - name: a limiter that has had no call is not saturated
    interval: 1m
    input_series:
      - series: 'resilience_limiter_in_flight{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter"}'
        values: 0x10
      - series: 'resilience_limiter_limit{job="shop", instance="a", pipeline_name="stock", strategy_name="limiter"}'
        values: 0x10
    alert_rule_test:
      - eval_time: 8m
        alertname: HoldfastLimiterSaturated
        exp_alerts: []

  - name: a budget stays empty, and then refills
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="retry", event_name="OnBudgetExhausted"}'
        values: 0+120x20 2400x20
    alert_rule_test:
      - eval_time: 9m
        alertname: HoldfastBudgetExhausted
        exp_alerts: []
      - eval_time: 15m
        alertname: HoldfastBudgetExhausted
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: stock, strategy_name: retry, severity: warning}
            exp_annotations:
              summary: The budget of pipeline stock refuses 2 retries or hedges a second.
      - eval_time: 30m
        alertname: HoldfastBudgetExhausted
        exp_alerts: []

  - name: one burst empties a budget
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="stock", strategy_name="retry", event_name="OnBudgetExhausted"}'
        values: 1x10 900x20
    alert_rule_test:
      - eval_time: 14m
        alertname: HoldfastBudgetExhausted
        exp_alerts: []
      - eval_time: 21m
        alertname: HoldfastBudgetExhausted
        exp_alerts: []

  - name: one ejected endpoint is named until it returns, and pages nobody
    interval: 1m
    input_series:
      - series: 'resilience_balancer_endpoint_status{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1", strategy_state="ejected"}'
        values: 1x14 0x5
      - series: 'resilience_balancer_endpoint_calls_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1"}'
        values: 0+2x20
      - series: 'resilience_balancer_endpoint_failures_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1"}'
        values: 0+2x20
      - series: 'resilience_balancer_endpoint_status{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db2", strategy_state="serving"}'
        values: 1x20
      - series: 'resilience_balancer_endpoint_calls_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db2"}'
        values: 0+60x20
      - series: 'resilience_balancer_endpoint_failures_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db2"}'
        values: 0+1x20
      - series: 'resilience_balancer_endpoints{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", strategy_state="ejected"}'
        values: 1x14 0x5
    alert_rule_test:
      - eval_time: 9m
        alertname: HoldfastEndpointEjected
        exp_alerts: []
      - eval_time: 12m
        alertname: HoldfastEndpointEjected
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: users, strategy_name: balancer, balancer_endpoint: db1, severity: warning}
            exp_annotations:
              summary: Pipeline users keeps endpoint db1 ejected.
      - eval_time: 12m
        alertname: HoldfastPoolDown
        exp_alerts: []
      - eval_time: 16m
        alertname: HoldfastEndpointEjected
        exp_alerts: []

  - name: a pool is down though it has an endpoint with no weight
    interval: 1m
    input_series:
      - series: 'resilience_balancer_endpoint_status{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1", strategy_state="ejected"}'
        values: 1x5
      - series: 'resilience_balancer_endpoint_calls_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1"}'
        values: 0+2x5
      - series: 'resilience_balancer_endpoint_failures_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1"}'
        values: 0+2x5
      - series: 'resilience_balancer_endpoint_status{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="spare", strategy_state="serving"}'
        values: 1x5
      - series: 'resilience_balancer_endpoint_calls_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="spare"}'
        values: 0x5
      - series: 'resilience_balancer_endpoint_failures_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="spare"}'
        values: 0x5
      - series: 'resilience_balancer_endpoints{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", strategy_state="ejected"}'
        values: 1x5
    alert_rule_test:
      - eval_time: 2m
        alertname: HoldfastPoolDown
        exp_alerts: []
      - eval_time: 4m
        alertname: HoldfastPoolDown
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: users, strategy_name: balancer, severity: critical}
            exp_annotations:
              summary: The pool of pipeline users has no endpoint that answers.

  - name: a pool that fails and falls idle sets off nothing
    interval: 1m
    input_series:
      - series: 'resilience_balancer_endpoint_status{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1", strategy_state="ejected"}'
        values: 0 1x15
      - series: 'resilience_balancer_endpoint_calls_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1"}'
        values: 0 5x15
      - series: 'resilience_balancer_endpoint_failures_total{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", balancer_endpoint="db1"}'
        values: 0 5x15
      - series: 'resilience_balancer_endpoints{job="shop", instance="a", pipeline_name="users", strategy_name="balancer", strategy_state="ejected"}'
        values: 0 1x15
    alert_rule_test:
      - eval_time: 3m
        alertname: HoldfastPoolDown
        exp_alerts: []
      - eval_time: 4m
        alertname: HoldfastPoolDown
        exp_alerts: []
      - eval_time: 12m
        alertname: HoldfastEndpointEjected
        exp_alerts: []

  - name: fallbacks and stale values count together
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="users"}'
        values: 0+600x15
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="users", event_name="OnFallback", error_type="503"}'
        values: 0+30x15
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="users", event_name="OnCacheStale"}'
        values: 0+30x15
    alert_rule_test:
      - eval_time: 9m
        alertname: HoldfastFailuresHidden
        exp_alerts: []
      - eval_time: 14m
        alertname: HoldfastFailuresHidden
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: users, severity: warning}
            exp_annotations:
              summary: Pipeline users answers 1 calls a second with a fallback or a stale value.

  - name: a small share of fallbacks is no outage
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="users"}'
        values: 0+600x15
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="users", event_name="OnFallback", error_type="503"}'
        values: 0+6x15
    alert_rule_test:
      - eval_time: 14m
        alertname: HoldfastFailuresHidden
        exp_alerts: []

  - name: an outage of Redis fires while there are calls
    interval: 1m
    input_series:
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="users"}'
        values: 0+60x5 300x5
      - series: 'resilience_limiter_redis_unavailable{job="shop", instance="a", pipeline_name="users", strategy_name="limiter"}'
        values: 0 1x10
    alert_rule_test:
      - eval_time: 2m
        alertname: HoldfastRedisUnavailable
        exp_alerts: []
      - eval_time: 4m
        alertname: HoldfastRedisUnavailable
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: users, strategy_name: limiter, severity: warning}
            exp_annotations:
              summary: Pipeline users cannot reach Redis, so its shared limit is not in force.
      - eval_time: 9m
        alertname: HoldfastRedisUnavailable
        exp_alerts: []

  - name: a refused file fires until it is mended
    interval: 1m
    input_series:
      - series: 'resilience_registry_refused{job="shop", instance="a", pipeline_name="shop", strategy_name="registry"}'
        values: 0 1x20 0x2
    alert_rule_test:
      - eval_time: 4m
        alertname: HoldfastReloadRefused
        exp_alerts: []
      - eval_time: 20m
        alertname: HoldfastReloadRefused
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: shop, severity: warning}
            exp_annotations:
              summary: The file of shop was refused by 1 of its processes, which keep their older settings.
      - eval_time: 23m
        alertname: HoldfastReloadRefused
        exp_alerts: []

  - name: the first pause of a batch fires until it resumes, and so does a later one
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="mail", event_name="OnBatchPaused"}'
        values: _ 1x23 2x5
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="mail", event_name="OnBatchResumed"}'
        values: _x5 1x25
    alert_rule_test:
      - eval_time: 2m
        alertname: HoldfastBatchPaused
        exp_alerts: []
      - eval_time: 4m
        alertname: HoldfastBatchPaused
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: mail, severity: warning}
            exp_annotations:
              summary: A batch of pipeline mail paused for an outage, and has not resumed.
      - eval_time: 6m
        alertname: HoldfastBatchPaused
        exp_alerts: []
      - eval_time: 18m
        alertname: HoldfastBatchPaused
        exp_alerts: []
      - eval_time: 28m
        alertname: HoldfastBatchPaused
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: mail, severity: warning}
            exp_annotations:
              summary: A batch of pipeline mail paused for an outage, and has not resumed.

  - name: the end of an older pause does not hide a new one
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="mail", event_name="OnBatchPaused"}'
        values: _ 1x16 2x20
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="mail", event_name="OnBatchResumed"}'
        values: _x12 1x12 2x13
    alert_rule_test:
      - eval_time: 17m
        alertname: HoldfastBatchPaused
        exp_alerts: []
      - eval_time: 21m
        alertname: HoldfastBatchPaused
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: mail, severity: warning}
            exp_annotations:
              summary: A batch of pipeline mail paused for an outage, and has not resumed.
      - eval_time: 26m
        alertname: HoldfastBatchPaused
        exp_alerts: []

  - name: nor does it hide the first pause of another process
    interval: 1m
    input_series:
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="mail", event_name="OnBatchPaused"}'
        values: _ 1x22
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="mail", event_name="OnBatchResumed"}'
        values: _x12 1x11
      - series: 'resilience_strategy_events_total{job="shop", instance="b", pipeline_name="mail", event_name="OnBatchPaused"}'
        values: _x18 1x5
    alert_rule_test:
      - eval_time: 21m
        alertname: HoldfastBatchPaused
        exp_alerts:
          - exp_labels: {job: shop, pipeline_name: mail, severity: warning}
            exp_annotations:
              summary: A batch of pipeline mail paused for an outage, and has not resumed.

  - name: a drain sets off nothing
    interval: 1m
    input_series:
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="users", strategy_kind="retry", strategy_name="retry", attempt_number="0", event_severity="Information"}'
        values: 0+1x15
      - series: 'resilience_strategy_attempt_duration_seconds_count{job="shop", instance="a", pipeline_name="users", strategy_kind="retry", strategy_name="retry", attempt_number="0", event_severity="Error", error_type="drained"}'
        values: _ 9x14
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="users"}'
        values: 0+1x15
      - series: 'resilience_pipeline_duration_seconds_count{job="shop", instance="a", pipeline_name="users", error_type="drained"}'
        values: 0+60x15
      - series: 'resilience_strategy_events_total{job="shop", instance="a", pipeline_name="users", event_name="OnFallback", error_type="drained"}'
        values: 0+60x15
    alert_rule_test:
      - eval_time: 10m
        alertname: HoldfastRetriesExhausted
        exp_alerts: []
      - eval_time: 14m
        alertname: HoldfastFailuresHidden
        exp_alerts: []
