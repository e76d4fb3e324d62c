# Whether Shadow itself is working. It expects the jobs shadow-proxy, shadow-evaluator and shadow-server.
groups:
  - name: shadow
    rules:
      - alert: ShadowProxyDown
        expr: up{job="shadow-proxy"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The proxy at {{ $labels.instance }} does not answer"
          description: Requests that are routed through it may be failing.
          action: Send its traffic straight to production, then read its log. A bad config exits with status 2.

      - alert: ShadowServerDown
        expr: absent(up{job="shadow-server"} == 1)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The server's metrics cannot be read
          description: >-
            The server or its store is down, or the scrape's token is wrong. While either is down, drift
            pages nobody and rollouts get no verdict. Production is not affected.
          action: >-
            Look at the scrape's error in Prometheus. On 401, give it SHADOW_READ_TOKEN. Otherwise read
            the server's log and check ClickHouse.

      - alert: ShadowNoEvaluator
        expr: absent(up{job="shadow-evaluator"} == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No evaluator is running
          description: Nothing is scored. Samples wait in the queue, and are given up at evaluator.max_age.
          action: Read an evaluator's log and start it again. If it runs, check evaluator.admin_listen.

      - alert: ShadowNoHeartbeat
        expr: shadow_proxies == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No proxy's heartbeat reaches the store
          description: No traffic is being watched, so the absence of pages means nothing.
          action: Check that proxies run, and that their queue.kafka and queue.topic are the evaluators'.

      - alert: ShadowQueueUnreachable
        expr: shadow_proxy_queue_failing > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The proxy at {{ $labels.instance }} cannot write to the queue"
          description: It still serves production. It buffers up to proxy.buffer_size, then drops samples.
          action: Its log names the cause. Check Kafka, and do not restart the proxy, which would lose the buffer.

      # The reasons left out are skips that a setting or a client chose.
      - alert: ShadowSamplesLost
        expr: |
          rate(shadow_ledger_dropped_total{
            reason!~"agent_run|budget|cache_hit|caller_rejected|candidate_unconfirmed|ceiling|client_left|conversation_began_earlier|conversation_diverged|conversation_gap|credentials|history_not_kept|hosted_tools|open_too_long|other_call|passage_not_found|production_unavailable|repeat|request_incomplete|server_state|thinned|too_large|untranslatable"
          }[30m])
          / ignoring (reason, stage) group_left
          rate(shadow_ledger_samples_total{stage="sampled"}[30m]) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of samples are lost as {{ $labels.reason }}"
          description: Losses may hide bad answers, so past gate.max_lost_share the gate does not promote.
          action: >-
            Run `shadow status` and `shadow check`, and fix the cause that the reason names. If the gate
            still holds back, begin again with `shadow gate --restart`.

      - alert: ShadowBacklog
        expr: shadow_backlog_seconds > 900
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Evaluators are {{ $value | humanizeDuration }} behind"
          description: Verdicts and drift pages are late by as much.
          action: >-
            If shadow_evaluator_in_flight sits at evaluator.concurrency, raise that, add evaluators or
            lower sampling.rate. If not, look in their log for a judge, queue or store that they wait for.

      - alert: ShadowWatermarkHeld
        expr: shadow_watermark_age_seconds - shadow_backlog_seconds > 1200
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A proxy holds the watermark back by {{ $value | humanizeDuration }}"
          description: Samples captured after it count towards no verdict yet.
          action: "`shadow status` names the proxy. Check its clock and its connection to the queue."

      - alert: ShadowJudgeFailing
        expr: |
          sum by (name) (rate(shadow_evaluator_calls_total{role="judge", result="failed"}[15m]))
          / sum by (name) (rate(shadow_evaluator_calls_total{role="judge"}[15m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to the judge {{ $labels.name }} fail"
          description: Its scores are missing, and missing evidence never promotes.
          action: Run `shadow check` with the evaluators' environment. Look at the key, the quota and the model's name.

      - alert: ShadowBudgetSpent
        expr: shadow_budget_used_ratio >= 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Today's budget is spent
          description: New samples are skipped until midnight UTC, so neither the gate nor drift sees them.
          action: Raise the limit in [budget], or lower sampling.rate so that it lasts the day.

      - alert: ShadowPagesFailing
        expr: increase(shadow_deliveries_failed_total[30m]) >= 3
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Shadow cannot deliver alerts to {{ $labels.receiver }}"
          description: An incident may be open that nobody has been told of.
          action: Run `shadow alerts` to see it. Fix the receiver's URL or key, and try it with `shadow alerts test`.

      # It keeps the incident's own severity.
      - alert: ShadowIncidentOpen
        expr: shadow_incidents_open > 0
        annotations:
          summary: "Open incidents of severity {{ $labels.severity }}: {{ $value }}"
          description: Shadow's own alerts are firing. Leave this rule out if its receivers already page you.
          action: Run `shadow alerts`, or open Shadow's dashboard, for the metric and examples.
