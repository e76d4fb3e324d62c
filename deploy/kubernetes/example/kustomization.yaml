# An agent with the sidecar, and the rest of Shadow beside it. Copy this, and bring your own agent.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents

resources:
  - ../base
  - agent.yaml

components:
  - ../sidecar
  - ../monitoring

images:
  - { name: shadow, newName: registry.example.com/shadow, newTag: 0.1.0 }
  - { name: shadow-proxy, newName: registry.example.com/shadow-proxy, newTag: 0.1.0 }
