apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadow-server
spec:
  # The only writer of verdicts and incidents. A second, even during an update, could page twice.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: shadow-server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shadow-server }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: server
          image: shadow
          args: [serve]
          ports:
            - { name: http, containerPort: 8090 }
          envFrom:
            - configMapRef: { name: shadow-queue }
            - secretRef: { name: shadow-kafka, optional: true }
            - secretRef: { name: shadow-store }
            - secretRef: { name: shadow-tokens }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 10
          resources:
            requests: { cpu: 250m, memory: 512Mi }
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
  name: shadow-server
spec:
  selector: { app.kubernetes.io/name: shadow-server }
  ports:
    - { name: http, port: 8090, targetPort: http }
