{{- if .Values.standalone }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "metricache.name" . }}
  labels: {{ include "metricache.labels" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ include "metricache.labels" . }}
  template:
    metadata:
      labels: {{ include "metricache.labels" . }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # After the drain, requests get 20 s to finish and writes 2 s to reach Redis.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 25 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        {{- include "metricache.container" . | nindent 8 }}
      volumes:
        {{- include "metricache.volumes" . | nindent 8 }}
{{- end }}
