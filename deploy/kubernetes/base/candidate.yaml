# The new build, which reaches the network only through Shadow's gateway. Bring your own image and keys.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent-candidate
spec:
  # One version at a time answers at the candidate's URL.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: agent-candidate }
  template:
    metadata:
      labels: { app: agent-candidate }
    spec:
      automountServiceAccountToken: false
      # The policy allows no DNS, so the gateway's address comes from its Service's variables.
      enableServiceLinks: true
      initContainers:
        # Fetches the gateway's authority, and keeps the agent from starting where the policy has no effect.
        - name: confined
          image: shadow-proxy
          command: [python, /etc/confined/confined.py, /ca/ca.pem]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: script, mountPath: /etc/confined }
            - { name: ca, mountPath: /ca }
      containers:
        - name: agent
          image: registry.example.com/agent:build-417
          ports:
            - { name: agent, containerPort: 8000 }
          env:
            - name: HTTP_PROXY
              value: http://$(SHADOW_GATEWAY_SERVICE_HOST):$(SHADOW_GATEWAY_SERVICE_PORT_GATEWAY)
            - { name: HTTPS_PROXY, value: $(HTTP_PROXY) }
            - { name: http_proxy, value: $(HTTP_PROXY) }
            - { name: https_proxy, value: $(HTTP_PROXY) }
            - { name: NODE_USE_ENV_PROXY, value: "1" }
            - { name: SSL_CERT_FILE, value: /ca/ca.pem }
            - { name: REQUESTS_CA_BUNDLE, value: /ca/ca.pem }
            - { name: AWS_CA_BUNDLE, value: /ca/ca.pem }
            - { name: NODE_EXTRA_CA_CERTS, value: /ca/ca.pem }
            - { name: SHADOW_SIDE, value: candidate }
          readinessProbe:
            tcpSocket: { port: agent }
          volumeMounts:
            - { name: ca, mountPath: /ca, readOnly: true }
      volumes:
        - { name: script, configMap: { name: shadow-confined } }
        - { name: ca, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: agent-candidate
spec:
  selector: { app: agent-candidate }
  ports:
    - { name: http, port: 8000, targetPort: agent }
---
# Policies add up, so no other policy may give these pods egress.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent-candidate
spec:
  podSelector:
    matchLabels: { app: agent-candidate }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: shadow-evaluator }
      ports:
        - { protocol: TCP, port: 8000 }
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: shadow-evaluator }
      ports:
        - { protocol: TCP, port: 8083 }
