{{- if not .Values.database }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "flakescope.metadata" . | nindent 2 }}
  annotations:
    # The history outlives what the CI service keeps, so an uninstall leaves it.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
