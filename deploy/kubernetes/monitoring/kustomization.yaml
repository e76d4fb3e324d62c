# Scrapes every process under the job name that the rules expect. Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - monitors.yaml
