# promtool test rules docker/alerts.test.yml
# Each alert is checked while it must stay quiet, and again when it must fire.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="a", job="learnd"}', values: 1 0 1 0x5}
      - {series: 'up{instance="a", job="other"}', values: 0x8}
    alert_rule_test:
      - {alertname: LearndDown, eval_time: 4m, exp_alerts: []}
      - alertname: LearndDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, job: learnd}
            exp_annotations:
              summary: "Prometheus cannot scrape a. It is down, or the key is wrong."

  - interval: 1m
    input_series:
      - {series: 'learnd_ready{instance="a"}', values: 0 0 1 0x9}
    alert_rule_test:
      - {alertname: LearndNotReady, eval_time: 7m, exp_alerts: []}
      - alertname: LearndNotReady
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a is still recovering, or cannot write. GET /readyz says which."

  - interval: 1m
    input_series:
      - {series: 'learnd_model_stopped{instance="a", model="clicks"}', values: 0 1}
      - {series: 'learnd_model_stopped{instance="a", model="quiet"}', values: 0 0}
    alert_rule_test:
      - {alertname: LearndModelStopped, eval_time: 0m, exp_alerts: []}
      - alertname: LearndModelStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, model: clicks}
            exp_annotations:
              summary: "clicks serves nothing, because its files are damaged. GET /models gives the cause."

  - interval: 1m
    input_series:
      - {series: 'learnd_log_writable{instance="a", model="clicks"}', values: 1 0x3}
      - {series: 'learnd_log_writable{instance="a", model="stopped"}', values: 0x4}
      - {series: 'learnd_model_stopped{instance="a", model="stopped"}', values: 1x4}
    alert_rule_test:
      - {alertname: LearndLogUnwritable, eval_time: 1m, exp_alerts: []}
      - alertname: LearndLogUnwritable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, model: clicks}
            exp_annotations:
              summary: "clicks cannot learn, because its log cannot be written. Check the disk."

  - interval: 1m
    input_series:
      - {series: 'learnd_snapshot_failures_total{instance="a"}', values: 3x4 4}
    alert_rule_test:
      - {alertname: LearndSnapshotsFailing, eval_time: 4m, exp_alerts: []}
      - alertname: LearndSnapshotsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "A snapshot failed on a. Its log gives the cause."

  - interval: 1m
    input_series:
      - {series: 'learnd_snapshot_age_seconds{instance="a", model="clicks"}', values: 4000+60x20}
      - {series: 'learnd_log_unsaved_bytes{instance="a", model="clicks"}', values: 500x20}
      - {series: 'learnd_snapshot_age_seconds{instance="a", model="quiet"}', values: 4000+60x20}
      - {series: 'learnd_log_unsaved_bytes{instance="a", model="quiet"}', values: 0x20}
    alert_rule_test:
      - {alertname: LearndSnapshotStale, eval_time: 14m, exp_alerts: []}
      - alertname: LearndSnapshotStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: clicks}
            exp_annotations:
              summary: "clicks has changed but has had no snapshot for an hour, so a restart will be slow."

  - interval: 1m
    input_series:
      - {series: 'learnd_http_requests_total{instance="a", status="200"}', values: 0+1000x20}
      - {series: 'learnd_http_requests_total{instance="a", status="422"}', values: 0+500x20}
      - {series: 'learnd_http_requests_total{instance="a", status="503"}', values: 0+1x9 200+200x10}
    alert_rule_test:
      - {alertname: LearndServerErrors, eval_time: 9m, exp_alerts: []}
      - alertname: LearndServerErrors
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "Over 1% of the requests to a fail on the server's side."

  - interval: 1m
    input_series:
      - {series: 'learnd_http_request_duration_seconds_bucket{instance="a", route="/predict", le="0.0512"}', values: 0+100x14 1450+50x15}
      - {series: 'learnd_http_request_duration_seconds_bucket{instance="a", route="/predict", le="0.2048"}', values: 0+100x30}
      - {series: 'learnd_http_request_duration_seconds_bucket{instance="a", route="/predict", le="+Inf"}', values: 0+100x30}
      - {series: 'learnd_http_request_duration_seconds_bucket{instance="a", route="/predict/stream", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: LearndSlowPredictions, eval_time: 14m, exp_alerts: []}
      - alertname: LearndSlowPredictions
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Over 1% of the predictions on a take more than 100 ms."

  - interval: 1m
    input_series:
      - {series: 'learnd_drift_events_total{instance="a", model="clicks"}', values: 0x4 1}
      - {series: 'learnd_drift_events_total{instance="a", model="quiet"}', values: 2x5}
    alert_rule_test:
      - {alertname: LearndDrift, eval_time: 4m, exp_alerts: []}
      - alertname: LearndDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: clicks}
            exp_annotations:
              summary: "clicks has got worse. Check whether its inputs or its labels have changed."

  - interval: 1m
    input_series:
      - {series: 'learnd_examples_rejected_total{instance="a", model="clicks"}', values: 0+10x15}
      - {series: 'learnd_examples_learned_total{instance="a", model="clicks"}', values: 0x15}
      - {series: 'learnd_predictions_total{instance="a", model="clicks"}', values: 0x15}
      - {series: 'learnd_examples_rejected_total{instance="a", model="quiet"}', values: 0+10x15}
      - {series: 'learnd_examples_learned_total{instance="a", model="quiet"}', values: 0+100x15}
      - {series: 'learnd_predictions_total{instance="a", model="quiet"}', values: 0+100x15}
    alert_rule_test:
      - {alertname: LearndExamplesRejected, eval_time: 9m, exp_alerts: []}
      - alertname: LearndExamplesRejected
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: clicks}
            exp_annotations:
              summary: "clicks rejects over 5% of its examples. The dashboard lists the latest."

  - interval: 1m
    input_series:
      - {series: 'learnd_pending_refused_total{instance="a", model="clicks"}', values: 0 0 40}
    alert_rule_test:
      - {alertname: LearndPendingFull, eval_time: 1m, exp_alerts: []}
      - alertname: LearndPendingFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: clicks}
            exp_annotations:
              summary: "clicks has no room to remember examples. Raise pending.max_bytes."

  - interval: 1m
    input_series:
      - {series: 'learnd_model_warnings{instance="a", model="clicks", code="unseen_field"}', values: 2x15}
      - {series: 'learnd_model_warnings{instance="a", model="clicks", code="table_full"}', values: 0x15}
      - {series: 'learnd_model_warnings{instance="a", model="clicks", code="pending_full"}', values: 1x15}
    alert_rule_test:
      - {alertname: LearndModelWarning, eval_time: 14m, exp_alerts: []}
      - alertname: LearndModelWarning
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: clicks, code: unseen_field}
            exp_annotations:
              summary: "clicks has the warning unseen_field. Its status gives the remedy."

  - interval: 1m
    input_series:
      - {series: 'learnd_log_lag_seconds{instance="a", model="m"}', values: 0 60 0 60x5}
    alert_rule_test:
      - {alertname: LearndNodeBehind, eval_time: 4m, exp_alerts: []}
      - alertname: LearndNodeBehind
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: m}
            exp_annotations:
              summary: "a predicts from an old copy of m. Check NATS."
