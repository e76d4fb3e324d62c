apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: shadow-proxy
spec:
  selector:
    matchLabels: { shadow-proxy: enabled }
  podMetricsEndpoints:
    - port: shadow-admin
      relabelings:
        - { targetLabel: job, replacement: shadow-proxy }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: shadow-evaluator
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shadow-evaluator }
  podMetricsEndpoints:
    - port: admin
      relabelings:
        - { targetLabel: job, replacement: shadow-evaluator }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: shadow-server
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shadow-server }
  podMetricsEndpoints:
    - port: http
      relabelings:
        - { targetLabel: job, replacement: shadow-server }
      authorization:
        credentials: { name: shadow-tokens, key: SHADOW_READ_TOKEN }
