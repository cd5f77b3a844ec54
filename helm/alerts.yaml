# The chart fills in the words in capitals. docs/operations.md says what each alert asks of you.

- alert: ComityDown
  expr: absent(comity_ready{WORKER} == 1)
  for: 3m
  labels: { severity: critical }
  annotations: { summary: "No worker is in the consumer group, so nothing is being moderated." }

- alert: ComityWaiting
  expr: max by (service) (comity_waiting{WORKER}) == 1
  for: 2m
  labels: { severity: critical }
  annotations: { summary: "Workers are waiting for {{ $labels.service }}." }

- alert: ComityDeadLetterFlood
  expr: max by (messaging_destination_name) (comity_dead_letter_flood{WORKER}) == 1
  for: 1m
  labels: { severity: critical }
  annotations: { summary: "Most records on {{ $labels.messaging_destination_name }} are unusable." }

- alert: ComityBrakeOn
  expr: max(comity_brake{WORKER}) == 1
  for: 1m
  labels: { severity: critical }
  annotations: { summary: "Too many senders are earning sanctions, so these go to the queue." }

- alert: ComityBacklog
  expr: >-
    sum(comity_lag{WORKER})
    > 5 * LATE_SECONDS * sum(rate(messaging_client_consumed_messages_total{WORKER}[5m]))
  for: 10m
  labels: { severity: critical }
  annotations: { summary: "The backlog would take too long to clear at the present rate." }

- alert: ComityLate
  expr: >-
    histogram_quantile(0.95, sum by (le) (rate(comity_event_age_seconds_bucket{WORKER}[5m])))
    > LATE_SECONDS
  for: 10m
  labels: { severity: warning }
  annotations: { summary: "Decisions come {{ $value | humanizeDuration }} after their messages." }

- alert: ComityWorkerNotReady
  expr: comity_ready{WORKER} == 0 or up{WORKER} == 0
  for: 10m
  labels: { severity: warning }
  annotations: { summary: "{{ $labels.pod }} is not in the consumer group." }

- alert: ComityNoTraffic
  expr: sum(rate(messaging_client_consumed_messages_total{WORKER}[15m])) == 0
  for: 15m
  labels: { severity: warning }
  annotations: { summary: "No record has been read for half an hour." }

- alert: ComityDeadLetters
  expr: >-
    sum(rate(comity_dead_letters_total{WORKER}[10m]))
    > 0.01 * sum(rate(messaging_client_consumed_messages_total{WORKER}[10m]))
  for: 15m
  labels: { severity: warning }
  annotations: { summary: "Over 1% of records are unusable." }

- alert: ComityModelFailing
  expr: >-
    sum(rate(comity_unread_total{WORKER,problem="model_failed"}[10m]))
    > 0.001 * sum(rate(comity_decisions_total{WORKER}[10m]))
  for: 10m
  labels: { severity: warning }
  annotations: { summary: "The model fails on over 0.1% of texts, which go to the queue." }

- alert: ComityShift
  expr: max by (signal, subject) (abs(comity_shift{WORKER})) == 1
  for: 2m
  labels: { severity: warning }
  annotations: { summary: "The rate of {{ $labels.signal }} ({{ $labels.subject }}) has shifted." }

# A worker's own detector starts afresh with each pod, so it cannot see what a rollout changed.
- alert: ComityUnlikeYesterday
  expr: >-
    abs(log2(
      (sum(rate(comity_decisions_total{WORKER,route!="pass"}[1h]))
        / sum(rate(comity_decisions_total{WORKER}[1h])))
      /
      (sum(rate(comity_decisions_total{WORKER,route!="pass"}[1h] offset 1d))
        / sum(rate(comity_decisions_total{WORKER}[1h] offset 1d)))
    )) > 1
    and sum(increase(comity_decisions_total{WORKER}[1h])) > 10000
  for: 15m
  labels: { severity: warning }
  annotations: { summary: "The share queued or sanctioned has doubled or halved since yesterday." }

- alert: ComityMixedVersions
  expr: count(count by (model, policy) (comity_in_use{WORKER})) > 1
  for: 30m
  labels: { severity: warning }
  annotations: { summary: "Workers disagree on the model or the policy." }

- alert: ComityApiRefusing
  expr: >-
    sum(rate(http_server_request_duration_seconds_count{API_PODS,http_response_status_code=~"429|5.."}[5m]))
    > 0.05 * sum(rate(http_server_request_duration_seconds_count{API_PODS}[5m]))
  for: 5m
  labels: { severity: warning }
  annotations: { summary: "The API refuses or fails over 5% of requests." }
