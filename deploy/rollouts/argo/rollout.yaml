# Blue/green: until the verdict is promote, the new pods get no request. Replays go to a confined copy.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: agent
spec:
  replicas: 2
  # Longer than the analysis can take. By default the rollout is Degraded after ten minutes.
  progressDeadlineSeconds: 345600
  selector:
    matchLabels: { app: agent }
  workloadRef: { apiVersion: apps/v1, kind: Deployment, name: agent, scaleDown: onsuccess }
  strategy:
    blueGreen:
      activeService: agent
      previewReplicaCount: 1
      prePromotionAnalysis:
        templates:
          - templateName: shadow-gate
        args:
          - { name: candidate, value: agent }
          - { name: version, value: set-by-kustomize }
