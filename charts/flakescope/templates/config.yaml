apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "flakescope.metadata" . | nindent 2 }}
data:
  flakescope.toml: {{ .Values.config | toJson }}
