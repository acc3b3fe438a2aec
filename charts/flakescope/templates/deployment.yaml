{{- if and (gt (int .Values.replicas) 1) (not .Values.database) }}
{{- fail "Several replicas need PostgreSQL: set `database`." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flakescope.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A new release may migrate the database, so the old one must have stopped.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "flakescope.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "flakescope.selector" . | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (sha256sum .Values.config)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ include "flakescope.name" . }}
      imagePullSecrets: {{ .Values.image.pullSecrets | toJson }}
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      tolerations: {{ .Values.tolerations | toJson }}
      # Kubernetes would set FLAKESCOPE_ variables of its own for a service of that name.
      enableServiceLinks: false
      # Requests, and then background work, each get 10 seconds.
      terminationGracePeriodSeconds: 25
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: flakescope
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          args: [serve]
          env:
            - { name: FLAKESCOPE_CONFIG, value: /etc/flakescope/flakescope.toml }
            - { name: FLAKESCOPE_DB, value: {{ .Values.database | default "/data/flakescope.db" | quote }} }
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.existingSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
          # A migration reads every run once.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources: {{ .Values.resources | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/flakescope, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: {{ include "flakescope.name" . }} }
        - name: scratch
          emptyDir: {}
        - name: data
          {{- if .Values.database }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: { claimName: {{ include "flakescope.name" . }} }
          {{- end }}
