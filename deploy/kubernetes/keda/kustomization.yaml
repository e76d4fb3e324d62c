# Not for a candidate with gateway_listen, whose calls must reach the evaluator that sent it the request.
# Scales the evaluators on Kafka's lag. Needs KEDA.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - scaler.yaml
