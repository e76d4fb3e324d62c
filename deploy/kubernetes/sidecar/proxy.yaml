apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels: { shadow-proxy: enabled }
    spec:
      # The hook's 5 s, proxy.drain_timeout and proxy.flush_timeout, with some to spare.
      terminationGracePeriodSeconds: 40
      initContainers:
        - name: shadow-proxy
          image: shadow-proxy
          args: [proxy]
          restartPolicy: Always
          ports:
            - { name: shadow-proxy, containerPort: 8080 }
            - { name: shadow-admin, containerPort: 8081 }
          env:
            - name: SHADOW_PRODUCTION__VERSION
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['app.kubernetes.io/version']" }
          envFrom:
            - configMapRef: { name: shadow-queue }
            - secretRef: { name: shadow-kafka, optional: true }
          lifecycle:
            # Kubernetes signals a sidecar only once the agent has exited, and until then kept-alive clients
            # would get 502. So drain as soon as the pod has left its Service. Process 1 is not the proxy
            # in a pod that shares its process namespace.
            preStop:
              exec:
                command: [sh, -c, "sleep 5; grep -q shadow /proc/1/cmdline && kill 1"]
          startupProbe:
            httpGet: { path: /healthz, port: shadow-admin }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: shadow-admin }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: shadow-admin }
            timeoutSeconds: 5
          # No CPU limit, since throttling would add latency to production.
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: shadow-proxy, mountPath: /etc/shadow }
      volumes:
        - { name: shadow-proxy, configMap: { name: shadow-proxy } }
