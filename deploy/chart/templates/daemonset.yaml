apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gadget
  namespace: {{ .Release.Namespace }}
  labels:
    k8s-app: gadget
spec:
  selector:
    matchLabels:
      k8s-app: gadget
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        k8s-app: gadget
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: gadget
      # Events carry the node's process ids, and gadgets look them up in /proc.
      hostPID: true
      enableServiceLinks: false
      {{- include "tracelet.placement" . | nindent 6 }}
      containers:
        - name: gadget
          {{- include "tracelet.image" . | nindent 10 }}
          command: [/bin/tracelet, agent, --host-root, /host]
          {{- with .Values.extraArgs }}
          args: {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- with .Values.blackbox }}
            - name: TRACELET_BLACKBOX
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          # Patient, because a restart interrupts every Trace just when the node is struggling.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # The folder rather than the socket, which a restarted runtime creates anew.
            - {name: host-run, mountPath: /host/run, readOnly: true, mountPropagation: HostToContainer}
            - {name: host-cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: output, mountPath: /var/log/tracelet, mountPropagation: HostToContainer}
            - {name: state, mountPath: /var/lib/tracelet}
            - {name: sockets, mountPath: /run/tracelet}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: host-run
          hostPath: {path: /run, type: Directory}
        - name: host-cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: output
          hostPath: {path: /var/log/tracelet, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/tracelet, type: DirectoryOrCreate}
        - name: sockets
          emptyDir: {}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
