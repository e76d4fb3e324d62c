# The server, the evaluator, the candidate, and every process's config. Kafka and ClickHouse are yours to bring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - server.yaml
  - evaluator.yaml
  - candidate.yaml

# A changed ConfigMap restarts the pods that use it. The proxy has its own, so that a new
# candidate or judge never restarts production.
configMapGenerator:
  - name: shadow-config
    files: [shadow.toml]
  - name: shadow-proxy
    files: [shadow.toml=proxy.toml]
  - name: shadow-queue
    envs: [queue.env]
  - name: shadow-confined
    files: [confined.py]
