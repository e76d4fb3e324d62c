# Needs Argo Rollouts 1.8 or later. Without consecutiveSuccessLimit, a run that stays undecided passes.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: shadow-gate
spec:
  args:
    - name: candidate
    - name: version
    - name: server
      value: http://shadow-server.agents:8090
    - name: token
      valueFrom:
        secretKeyRef: { name: shadow-tokens, key: SHADOW_READ_TOKEN }
  metrics:
    - name: verdict
      # Three days. Then the run is inconclusive, and the rollout waits for a person.
      interval: 5m
      count: 864
      inconclusiveLimit: 864
      # A verdict is valid whenever it is read, so the first decision stands.
      successCondition: result == "promote"
      consecutiveSuccessLimit: 1
      failureCondition: result == "block"
      failureLimit: 0
      # Errors are retried every 10 s. Half an hour outlasts the restart of the server that a new config causes.
      consecutiveErrorLimit: 180
      provider:
        web:
          url: "{{args.server}}/api/v1/candidates/{{args.candidate}}/gate?version={{args.version}}"
          headers:
            - { key: Authorization, value: "Bearer {{args.token}}" }
          jsonPath: "{$.verdict}"
          timeoutSeconds: 60
