apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
  labels: { shadow-proxy: enabled }
spec:
  selector:
    matchLabels: { app: agent }
  template:
    metadata:
      labels:
        app: agent
        # The proxy stamps this on every sample, and does not start without it.
        app.kubernetes.io/version: build-416
    spec:
      containers:
        - name: agent
          image: registry.example.com/agent:build-416
          ports:
            - { name: agent, containerPort: 8000 }
          readinessProbe:
            tcpSocket: { port: agent }
          lifecycle:
            # Keeps serving until the proxy has stopped taking requests.
            preStop:
              sleep: { seconds: 7 }
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  selector: { app: agent }
  ports:
    # Set targetPort to 8000 to take the proxy out of the path at once.
    - { name: http, port: 80, targetPort: 8080 }
