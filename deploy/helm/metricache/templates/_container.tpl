{{/*
The container and its volumes. A chart that has this one as a dependency includes them with
  {{- include "metricache.container" .Subcharts.metricache | nindent 8 }}
  {{- include "metricache.volumes" .Subcharts.metricache | nindent 8 }}
Passing through needs no catalog, Secret or CA, so the kill switch leaves them out.
Beside an upstream they are optional, so that no change to them keeps requests from passing through.
*/}}

{{- define "metricache.answers" -}}
{{- if or .Values.cache.enabled (not .Values.upstream.url) }}true{{ end -}}
{{- end }}

{{- define "metricache.usesCA" -}}
{{- if and (include "metricache.answers" .) (eq .Values.auth.mode "jwt") .Values.auth.caSecret }}true{{ end -}}
{{- end }}

{{- define "metricache.usesKey" -}}
{{- if and .Values.cache.enabled .Values.upstream.url .Values.credential.tokenURL }}true{{ end -}}
{{- end }}

{{- define "metricache.optional" -}}
{{- not (empty .Values.upstream.url) -}}
{{- end }}

{{/* The bytes of a size as Kubernetes or --memory spells it, such as 512Mi, 1G or 128MiB. */}}
{{- define "metricache.bytes" -}}
{{- $text := ternary . (toJson .) (kindIs "string" .) | nospace | lower -}}
{{- $number := regexFind "^[0-9.]+(e[+]?[0-9]+)?" $text -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{- mulf $number (get $units (trimPrefix $number $text | trimSuffix "b")) | int64 -}}
{{- end }}

{{- define "metricache.checkMemory" -}}
{{- $limit := dig "limits" "memory" "" (.Values.resources | default dict) -}}
{{- $memory := get .Values.settings "memory" | default .Values.cache.memory -}}
{{- if and $limit .Values.cache.enabled -}}
{{- $spare := sub (include "metricache.bytes" $limit) (include "metricache.bytes" $memory) -}}
{{- if lt $spare 201326592 -}}
{{- fail (printf "resources.limits.memory (%v) must be at least 192Mi above cache.memory (%v), for the requests in flight" $limit $memory) -}}
{{- end -}}
{{- end -}}
{{- end }}

{{- define "metricache.container" -}}
{{- include "metricache.checkMemory" . -}}
{{- $v := .Values -}}
{{- $catalogs := $v.catalog.files -}}
{{- if and (not $catalogs) (or (not $v.upstream.url) (eq $v.compute "warehouse")) }}{{ $catalogs = list "registry.yaml" }}{{ end -}}
- name: metricache
  image: {{ printf "%s:%s" $v.image.repository ($v.image.tag | default .Chart.AppVersion) | quote }}
  imagePullPolicy: {{ $v.image.pullPolicy }}
  args:
    - serve
    - --listen=:{{ $v.port }}
    - --admin-listen=:{{ $v.adminPort }}
    - --drain-delay={{ $v.drainSeconds }}s
    - --cache={{ $v.cache.enabled }}
    - {{ printf "--upstream-url=%s" $v.upstream.url | quote }}
    {{- if include "metricache.answers" . }}
    - {{ printf "--upstream-revision=%s" $v.upstream.revision | quote }}
    - --compute={{ $v.compute }}
    - {{ printf "--memory=%s" $v.cache.memory | quote }}
    - --auth={{ $v.auth.mode }}
    - {{ printf "--jwt-issuer=%s" $v.auth.issuer | quote }}
    - {{ printf "--jwt-audience=%s" $v.auth.audience | quote }}
    {{- if include "metricache.usesCA" . }}
    - --jwt-ca-file=/etc/metricache/ca/ca.crt
    {{- end }}
    {{- if include "metricache.usesKey" . }}
    - {{ printf "--service-token-url=%s" $v.credential.tokenURL | quote }}
    - {{ printf "--service-name=%s" $v.credential.name | quote }}
    - --service-key-file=/etc/metricache/service/key.pem
    {{- end }}
    {{- range $catalogs }}
    - {{ printf "--catalog=/etc/metricache/catalog/%s" . | quote }}
    {{- end }}
    {{- range $flag, $value := $v.settings }}
    {{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ else if not (kindIs "string" $value) }}{{ $value = toJson $value }}{{ end }}
    - {{ printf "--%s=%s" $flag $value | quote }}
    {{- end }}
    {{- end }}
  env:
    {{- if include "metricache.answers" . }}
    {{- range $flag, $key := $v.secret.keys }}
    {{- if $key }}
    - name: METRICACHE_{{ $flag | upper | replace "-" "_" }}
      valueFrom:
        secretKeyRef: {name: {{ $v.secret.name | quote }}, key: {{ $key | quote }}, optional: {{ include "metricache.optional" $ }}}
    {{- end }}
    {{- end }}
    {{- end }}
    {{- with $v.env }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  ports:
    - {name: {{ $v.portName }}, containerPort: {{ $v.port }}}
    - {name: cache-admin, containerPort: {{ $v.adminPort }}}
  livenessProbe:
    httpGet: {path: /healthz, port: cache-admin}
    timeoutSeconds: 3
  readinessProbe:
    httpGet: {path: /readyz, port: cache-admin}
    periodSeconds: 2
    timeoutSeconds: 2
  resources:
    {{- toYaml $v.resources | nindent 4 }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    {{- if include "metricache.answers" . }}
    - {name: metricache-catalog, mountPath: /etc/metricache/catalog, readOnly: true}
    {{- end }}
    {{- if include "metricache.usesCA" . }}
    - {name: metricache-ca, mountPath: /etc/metricache/ca, readOnly: true}
    {{- end }}
    {{- if include "metricache.usesKey" . }}
    - {name: metricache-service-key, mountPath: /etc/metricache/service, readOnly: true}
    {{- end }}
{{- end }}

{{- define "metricache.volumes" -}}
{{- if include "metricache.answers" . -}}
- name: metricache-catalog
  configMap: {name: {{ .Values.catalog.configMap | quote }}, optional: {{ include "metricache.optional" . }}}
{{- end }}
{{- if include "metricache.usesCA" . }}
- name: metricache-ca
  secret:
    secretName: {{ .Values.auth.caSecret | quote }}
    items: [{key: {{ .Values.auth.caKey | quote }}, path: ca.crt}]
    optional: {{ include "metricache.optional" . }}
{{- end }}
{{- if include "metricache.usesKey" . }}
- name: metricache-service-key
  secret: {secretName: {{ .Values.credential.keySecret | quote }}, optional: true}
{{- end }}
{{- end }}
