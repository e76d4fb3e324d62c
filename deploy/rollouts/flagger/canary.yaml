# Blue/green: until the verdict is promote, the new pods get no request. Replays go to a confined copy.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: agent
spec:
  provider: kubernetes
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: agent }
  service:
    port: 80
    targetPort: 8080
  analysis:
    interval: 1m
    iterations: 1
    threshold: 5
    # Flagger cannot set a header or read a Secret here. Substitute the token as you apply this.
    webhooks:
      - name: shadow-promote
        # For a weighted canary: confirm-traffic-increase.
        type: confirm-promotion
        url: http://shadow-server.agents:8090/hooks/flagger/agent/promote
        timeout: 30s
        metadata:
          version: set-by-kustomize
          token: ${SHADOW_READ_TOKEN}
      - name: shadow-rollback
        type: rollback
        url: http://shadow-server.agents:8090/hooks/flagger/agent/rollback
        timeout: 30s
        metadata:
          version: set-by-kustomize
          token: ${SHADOW_READ_TOKEN}
