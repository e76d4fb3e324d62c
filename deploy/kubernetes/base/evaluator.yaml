apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadow-evaluator
spec:
  # An old evaluator beside a new one would score part of the traffic for the previous candidate version.
  # Samples wait in Kafka meanwhile.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: shadow-evaluator }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shadow-evaluator }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: evaluator
          image: shadow
          args: [evaluate]
          ports:
            - { name: admin, containerPort: 8082 }
            - { name: gateway, containerPort: 8083 }
          envFrom:
            - configMapRef: { name: shadow-queue }
            - secretRef: { name: shadow-store }
            - secretRef: { name: shadow-keys }
            - secretRef: { name: shadow-kafka, optional: true }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            timeoutSeconds: 10
          resources:
            requests: { cpu: 500m, memory: 768Mi }
            limits: { memory: 2Gi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: config, mountPath: /etc/shadow }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: shadow-config } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: shadow-gateway
spec:
  selector: { app.kubernetes.io/name: shadow-evaluator }
  ports:
    - { name: gateway, port: 8083, targetPort: gateway }
    # The candidate's pod starts only if it cannot reach this.
    - { name: admin, port: 8082, targetPort: admin }
