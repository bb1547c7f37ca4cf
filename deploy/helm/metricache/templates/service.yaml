{{- if .Values.standalone }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "metricache.name" . }}
  labels: {{ include "metricache.labels" . }}
spec:
  selector: {{ include "metricache.labels" . }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: {{ .Values.portName }}}
    - {name: admin, port: {{ .Values.adminPort }}, targetPort: cache-admin}
{{- end }}
