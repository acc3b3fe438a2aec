{{- define "flakescope.name" -}}
{{- ternary .Release.Name (printf "%s-flakescope" .Release.Name) (contains "flakescope" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "flakescope.selector" -}}
app.kubernetes.io/name: flakescope
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "flakescope.metadata" -}}
name: {{ include "flakescope.name" . }}
labels:
  {{- include "flakescope.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
