groups:
  - name: learnd
    rules:
      - alert: LearndDown
        expr: up{job="learnd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}. It is down, or the key is wrong."

      - alert: LearndNotReady
        expr: learnd_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is still recovering, or cannot write. GET /readyz says which."

      - alert: LearndModelStopped
        expr: learnd_model_stopped == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} serves nothing, because its files are damaged. GET /models gives the cause."

      # A stopped model has no log, and an alert of its own.
      - alert: LearndLogUnwritable
        expr: learnd_log_writable == 0 unless learnd_model_stopped == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} cannot learn, because its log cannot be written. Check the disk."

      - alert: LearndNodeBehind
        expr: learnd_log_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} predicts from an old copy of {{ $labels.model }}. Check NATS."

      - alert: LearndSnapshotsFailing
        expr: increase(learnd_snapshot_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A snapshot failed on {{ $labels.instance }}. Its log gives the cause."

      # An idle model is not saved again, so age alone means nothing.
      - alert: LearndSnapshotStale
        expr: learnd_snapshot_age_seconds > 3600 and learnd_log_unsaved_bytes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has changed but has had no snapshot for an hour, so a restart will be slow."

      - alert: LearndServerErrors
        expr: |
          sum by (instance) (rate(learnd_http_requests_total{status=~"5.."}[5m]))
            / sum by (instance) (rate(learnd_http_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.instance }} fail on the server's side."

      # Streams are left out, since their time depends on their length.
      - alert: LearndSlowPredictions
        expr: |
          histogram_quantile(0.99,
            sum by (instance, le) (rate(learnd_http_request_duration_seconds_bucket{route=~".*/predict"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the predictions on {{ $labels.instance }} take more than 100 ms."

      - alert: LearndDrift
        expr: increase(learnd_drift_events_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has got worse. Check whether its inputs or its labels have changed."

      - alert: LearndExamplesRejected
        expr: |
          rate(learnd_examples_rejected_total[5m]) > 0.05 * (
            rate(learnd_examples_rejected_total[5m])
            + rate(learnd_examples_learned_total[5m])
            + rate(learnd_predictions_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} rejects over 5% of its examples. The dashboard lists the latest."

      - alert: LearndPendingFull
        expr: increase(learnd_pending_refused_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has no room to remember examples. Raise pending.max_bytes."

      - alert: LearndModelWarning
        expr: learnd_model_warnings{code!="pending_full"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has the warning {{ $labels.code }}. Its status gives the remedy."
