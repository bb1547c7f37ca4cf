{{- if and .Values.standalone .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "metricache.name" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{ include "metricache.labels" . }}
  endpoints: [{port: admin}]
{{- end }}
