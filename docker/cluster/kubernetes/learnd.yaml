apiVersion: v1
kind: Service
metadata:
  name: learnd
spec:
  selector: {app: learnd}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: learnd
spec:
  replicas: 3
  selector:
    matchLabels: {app: learnd}
  template:
    metadata:
      labels: {app: learnd}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: learnd}
      containers:
        - name: learnd
          image: learnd
          env:
            - name: LEARND_API_KEY
              valueFrom: {secretKeyRef: {name: learnd, key: api-key}}
            - name: LEARND_NATS_URL
              value: nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
            - {name: LEARND_NATS_REPLICAS, value: "3"}
            - {name: LEARND_NATS_USER, value: learnd}
            - name: LEARND_NATS_PASSWORD
              valueFrom: {secretKeyRef: {name: learnd, key: nats-password}}
          ports:
            - {name: http, containerPort: 8080}
          # A node gets traffic once it has caught up. After that /readyz is not asked, since it fails
          # on every node when NATS is away, and they can all still predict.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: unread-answers, mountPath: /data}
      volumes:
        - {name: unread-answers, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: learnd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: learnd}
