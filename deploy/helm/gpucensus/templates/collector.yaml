{{- with .Values.collector }}
{{- if .enabled }}
{{- $self := list $ "collector" }}
{{- $name := print (include "gpucensus.name" $) "-collector" }}
{{- if and (gt (int .replicas) 1) (not .postgres.secret) }}
{{- fail "several collectors need PostgreSQL: set collector.postgres.secret, or collector.replicas=1" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gpucensus.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  strategy:
    {{- /* A SQLite file serves one collector at a time. */}}
    type: {{ if .postgres.secret }}RollingUpdate{{ else }}Recreate{{ end }}
  selector:
    matchLabels:
      {{- include "gpucensus.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gpucensus.selector" $self | nindent 8 }}
    spec:
      {{- include "gpucensus.pod" $self | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gpucensus.selector" $self | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 7141
        runAsGroup: 7141
        fsGroup: 7141
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          {{- include "gpucensus.image" $ | nindent 10 }}
          command: [gpucensus, serve]
          args:
            - --listen=0.0.0.0:7141
            - {{ append .advertise (include "gpucensus.address" $) | join "," | print "--advertise=" | quote }}
            - --ca-cert=/secrets/ca.crt
            - --ca-key=/secrets/ca.key
            - --join-token-file=/secrets/join.token
            {{- if $.Values.agent.ephemeral }}
            - --join-ephemeral
            {{- end }}
            - --admin-token-file=/secrets/admin.token
            {{- if .postgres.secret }}
            - --db-file=/postgres/uri
            {{- end }}
            {{- include "gpucensus.options" .options | trim | nindent 12 }}
          env:
            # Also for `kubectl exec`, whose commands find the admin token there.
            - {name: GPUCENSUS_DATA_DIR, value: /var/lib/gpucensus}
          ports:
            - {name: https, containerPort: 7141}
          startupProbe:
            httpGet: &alive {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            # Half an hour, for a migration.
            failureThreshold: 900
          livenessProbe:
            httpGet: *alive
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/gpucensus}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            {{- if .postgres.secret }}
            - {name: postgres, mountPath: /postgres, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: secrets
          secret: {secretName: {{ $name }}, defaultMode: 0440}
        {{- if .postgres.secret }}
        - {name: data, emptyDir: {}}
        - name: postgres
          secret:
            secretName: {{ quote .postgres.secret }}
            defaultMode: 0440
            items: [{key: {{ quote .postgres.key }}, path: uri}]
        {{- else }}
        - name: data
          persistentVolumeClaim: {claimName: {{ $name }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gpucensus.metadata" $self | nindent 2 }}
  annotations: {{ toJson .service.annotations }}
spec:
  type: {{ .service.type }}
  selector:
    {{- include "gpucensus.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: {{ .service.port }}, targetPort: https}
{{- if not .postgres.secret }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "gpucensus.metadata" $self | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .volume.size }}}
{{- else if gt (int .replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "gpucensus.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "gpucensus.selector" $self | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
