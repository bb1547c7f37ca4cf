apiVersion: apps/v1
kind: Deployment
metadata:
  name: insight-analytics
spec:
  template:
    spec:
      containers:
        # The Service targets the port named http, so giving up that name moves the traffic.
        - name: analytics
          ports: [{name: analytics, containerPort: 8081, protocol: TCP}]
          livenessProbe: {httpGet: {port: analytics}}
          readinessProbe: {httpGet: {port: analytics}}
        - name: metricache
          image: metricache:0.1.0
          args:
            - serve
            - --listen=:8080
            - --admin-listen=:9090
            - --upstream-url=http://127.0.0.1:8081
            - --upstream-revision=$(ANALYTICS_IMAGE)/$(ANALYTICS_CONFIG)
            - --catalog=/etc/metricache/catalog/registry.yaml
            - --jwt-ca-file=/etc/insight/authn-ca/ca.crt
          # METRICACHE_JWT_ISSUER, and any other setting. METRICACHE_CACHE=false is the kill switch.
          envFrom: [{configMapRef: {name: metricache-settings}}]
          env:
            - {name: ANALYTICS_IMAGE, value: set by the kustomization}
            - name: ANALYTICS_CONFIG
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['checksum/config']"}}
            - {name: METRICACHE_JWT_AUDIENCE, value: internal-services}
            - name: METRICACHE_CLICKHOUSE_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_url}}
            - name: METRICACHE_CLICKHOUSE_DATABASE
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_database}}
            - name: METRICACHE_CLICKHOUSE_USER
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_user}}
            - name: METRICACHE_CLICKHOUSE_PASSWORD
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_password}}
            - name: METRICACHE_REDIS_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__redis_url}}
            - name: METRICACHE_IDENTITY_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__identity_url}}
          ports:
            - {name: http, containerPort: 8080, protocol: TCP}
            - {name: cache-admin, containerPort: 9090, protocol: TCP}
          livenessProbe: {httpGet: {path: /healthz, port: cache-admin}, timeoutSeconds: 3}
          readinessProbe: {httpGet: {path: /readyz, port: cache-admin}, periodSeconds: 2, timeoutSeconds: 2}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: metricache-catalog, mountPath: /etc/metricache/catalog, readOnly: true}
            - {name: authn-ca, mountPath: /etc/insight/authn-ca, readOnly: true}
      volumes:
        - {name: metricache-catalog, configMap: {name: metricache-catalog}}
