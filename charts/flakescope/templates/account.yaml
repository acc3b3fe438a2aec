apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "flakescope.metadata" . | nindent 2 }}
  annotations: {{ .Values.serviceAccount.annotations | toJson }}
automountServiceAccountToken: false
