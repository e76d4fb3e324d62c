apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents

resources:
  - ../../kubernetes/example
  - canary.yaml

# The gate is asked about the build that is rolling out, so an earlier build's verdict cannot pass it.
replacements:
  - source:
      kind: Deployment
      name: agent
      fieldPath: spec.template.metadata.labels.[app.kubernetes.io/version]
    targets:
      - select: { kind: Canary, name: agent }
        fieldPaths: ["spec.analysis.webhooks.*.metadata.version"]
  # The confined candidate runs that build too.
  - source:
      kind: Deployment
      name: agent
      fieldPath: spec.template.spec.containers.[name=agent].image
    targets:
      - select: { kind: Deployment, name: agent-candidate }
        fieldPaths: ["spec.template.spec.containers.[name=agent].image"]

# Flagger makes this Service itself.
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Service
      metadata: { name: agent }
