apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: console }
  template:
    metadata:
      labels: { app.kubernetes.io/component: console }
    spec:
      serviceAccountName: surefoot
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
      containers:
        - name: console
          image: surefoot
          args: [console, --host, 0.0.0.0, --port, "8400"]
          ports:
            - { name: http, containerPort: 8400 }
          readinessProbe:
            tcpSocket: { port: http }
          livenessProbe:
            tcpSocket: { port: http }
            initialDelaySeconds: 30
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
          envFrom:
            - configMapRef: { name: surefoot }
            - secretRef: { name: surefoot }
            - secretRef: { name: console }
---
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: { app.kubernetes.io/component: console }
  ports:
    - { name: http, port: 8400, targetPort: http }
