apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shadow-evaluator
spec:
  scaleTargetRef: { name: shadow-evaluator }
  # Never none: heartbeats must be consumed for a verdict to move.
  minReplicaCount: 1
  # One for each partition.
  maxReplicaCount: 6
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change is a rebalance, which pays again for the samples in flight.
      behavior:
        scaleUp: { stabilizationWindowSeconds: 180 }
        scaleDown: { stabilizationWindowSeconds: 900 }
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: SHADOW_QUEUE__KAFKA
        topicFromEnv: SHADOW_QUEUE__TOPIC
        consumerGroupFromEnv: SHADOW_QUEUE__GROUP
        offsetResetPolicy: earliest
        # Lag counts heartbeats too. Behind samples that take a minute, 20 proxies leave about 1,500
        # with no backlog at all. docs/deploy.md has the formula.
        lagThreshold: "2000"
