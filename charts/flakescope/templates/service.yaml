apiVersion: v1
kind: Service
metadata:
  {{- include "flakescope.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "flakescope.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 80, targetPort: http }
