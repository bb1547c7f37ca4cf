{{- define "metricache.name" -}}
{{- ternary .Release.Name (printf "%s-metricache" .Release.Name) (contains "metricache" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "metricache.labels" -}}
{app.kubernetes.io/name: metricache, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
{{- end }}
