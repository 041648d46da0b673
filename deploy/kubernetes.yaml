# pixgate as a sidecar (Kubernetes 1.29 or newer): it starts before the agent and stops after it.
# Replace both images with your own. The inspector: kubectl port-forward deployment/agent 7494
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 1
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      # A little more than limits.shutdown_timeout, so that open streams can end.
      terminationGracePeriodSeconds: 125
      initContainers:
        - name: pixgate
          image: pixgate:0.3.0
          restartPolicy: Always
          env:
            # Only the pod reaches it. For Prometheus, listen on 0.0.0.0:7494 and set PIXGATE_ACCESS_TOKEN.
            - {name: PIXGATE_LISTEN, value: "127.0.0.1:7494"}
            # With several replicas, or conversations that outlive a pod, use redis://HOST instead.
            - {name: PIXGATE_STORE, value: /data/store}
            - {name: PIXGATE_QUOTAS_PICTURE_BYTES, value: "1073741824"}
            # The memory limit covers two workers of 768 MiB, 256 MiB of bodies and the cache of 128 MiB.
            - {name: PIXGATE_LIMITS_WORKERS, value: "2"}
            - {name: PIXGATE_LIMITS_IMAGE_MEMORY_BYTES, value: "805306368"}
            - {name: PIXGATE_LIMITS_MAX_REQUEST_BYTES, value: "134217728"}
            - {name: PIXGATE_LIMITS_MAX_BUFFERED_BYTES, value: "268435456"}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 2560Mi}
          # The kubelet's own HTTP probes cannot reach the pod's loopback.
          startupProbe:
            exec: {command: [/pixgate, health]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          readinessProbe:
            exec: {command: [/pixgate, health]}
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [/pixgate, health]}
            timeoutSeconds: 5
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: pixgate-store, mountPath: /data}
      containers:
        - name: agent
          image: your-agent:1.0.0
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:7494/openai/v1"}
            - {name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:7494/anthropic"}
      volumes:
        - name: pixgate-store
          emptyDir: {sizeLimit: 2Gi}
