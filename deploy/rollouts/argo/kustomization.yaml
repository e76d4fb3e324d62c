apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents

resources:
  - ../../kubernetes/example
  - analysis-template.yaml
  - rollout.yaml

# The gate is asked about the build that is rolling out, so an earlier build's verdict cannot pass it.
replacements:
  - source:
      kind: Deployment
      name: agent
      fieldPath: spec.template.metadata.labels.[app.kubernetes.io/version]
    targets:
      - select: { kind: Rollout, name: agent }
        fieldPaths: ["spec.strategy.blueGreen.prePromotionAnalysis.args.[name=version].value"]
  # The confined candidate runs that build too.
  - source:
      kind: Deployment
      name: agent
      fieldPath: spec.template.spec.containers.[name=agent].image
    targets:
      - select: { kind: Deployment, name: agent-candidate }
        fieldPaths: ["spec.template.spec.containers.[name=agent].image"]
