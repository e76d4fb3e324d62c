# For `promtool test rules`. Each case lists all that is firing after an hour.
rule_files: [../../deploy/prometheus/rules.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy day, with chosen skips, a few losses, a failing candidate and a short restart
    interval: 1m
    input_series:
      - &proxy { series: 'up{job="shadow-proxy"}', values: 1x60 }
      - &evaluator { series: 'up{job="shadow-evaluator"}', values: 1x60 }
      - &server { series: 'up{job="shadow-server"}', values: 1x55 0x4 }
      - &sampled { series: 'shadow_ledger_samples_total{stage="sampled"}', values: 0+100x60 }
      - { series: 'shadow_ledger_dropped_total{reason="ceiling"}', values: 0+50x60 }
      - { series: 'shadow_ledger_dropped_total{reason="dead_letter"}', values: 0+1x60 }
      - &answered { series: 'shadow_evaluator_calls_total{role="judge",name="a",result="ok"}', values: 0+50x60 }
      - { series: 'shadow_evaluator_calls_total{role="judge",name="a",result="failed"}', values: 0+2x60 }
      - { series: 'shadow_evaluator_calls_total{role="candidate",name="b",result="failed"}', values: 0+50x60 }
      - { series: shadow_proxies, values: 2x60 }
      - { series: shadow_proxy_queue_failing, values: 0x60 }
      - { series: shadow_backlog_seconds, values: 30x60 }
      - { series: shadow_watermark_age_seconds, values: 930x60 }
      - { series: shadow_budget_used_ratio, values: 0.9x60 }
      - { series: 'shadow_deliveries_failed_total{receiver="slack"}', values: 0x40 1x19 }
      - { series: 'shadow_incidents_open{severity="critical"}', values: 0x60 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 1h, exp_samples: [] }

  - name: one proxy of two is down, the server fails its scrapes, and the evaluators are gone
    interval: 1m
    input_series:
      - *proxy
      - { series: 'up{job="shadow-proxy",instance="b"}', values: 0x60 }
      - { series: 'up{job="shadow-server"}', values: 0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="ShadowProxyDown"}', value: 1 }
          - { labels: '{alertname="ShadowServerDown"}', value: 1 }
          - { labels: '{alertname="ShadowNoEvaluator"}', value: 1 }

  - name: Kafka is away, which is a backlog and not a held watermark
    interval: 1m
    input_series:
      - *evaluator
      - *server
      - { series: shadow_proxy_queue_failing, values: 1x60 }
      - { series: shadow_backlog_seconds, values: 0+60x60 }
      - { series: shadow_watermark_age_seconds, values: 5+60x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="ShadowQueueUnreachable"}', value: 1 }
          - { labels: '{alertname="ShadowBacklog"}', value: 1 }

  - name: every process is up, and results are not coming
    interval: 1m
    input_series:
      - *evaluator
      - *server
      - *sampled
      - *answered
      - { series: 'shadow_evaluator_calls_total{role="judge",name="a",result="failed"}', values: 0+50x60 }
      - { series: 'shadow_ledger_dropped_total{reason="buffer_full"}', values: 0+10x60 }
      - { series: 'shadow_ledger_dropped_total{reason="too_old"}', values: 0+10x60 }
      - { series: shadow_proxies, values: 0x60 }
      - { series: shadow_backlog_seconds, values: 5x60 }
      - { series: shadow_watermark_age_seconds, values: 0+60x60 }
      - { series: shadow_budget_used_ratio, values: 1.02x60 }
      - { series: 'shadow_deliveries_failed_total{receiver="slack"}', values: 0+1x60 }
      - { series: 'shadow_incidents_open{severity="critical"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - { labels: '{alertname="ShadowJudgeFailing"}', value: 1 }
          - { labels: '{alertname="ShadowSamplesLost"}', value: 2 }
          - { labels: '{alertname="ShadowNoHeartbeat"}', value: 1 }
          - { labels: '{alertname="ShadowWatermarkHeld"}', value: 1 }
          - { labels: '{alertname="ShadowBudgetSpent"}', value: 1 }
          - { labels: '{alertname="ShadowPagesFailing"}', value: 1 }
          - { labels: '{alertname="ShadowIncidentOpen"}', value: 1 }
