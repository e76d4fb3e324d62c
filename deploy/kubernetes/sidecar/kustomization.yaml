# Adds the proxy to every Deployment that has the label shadow-proxy: enabled.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: proxy.yaml
    target: { kind: Deployment, labelSelector: shadow-proxy=enabled }
