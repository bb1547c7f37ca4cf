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
            - --service-key-file=/etc/metricache/service/key.pem
            - --jwt-ca-file=/etc/insight/authn-ca/ca.crt
          # METRICACHE_JWT_ISSUER, and any other setting. METRICACHE_CACHE=false is the kill switch.
          envFrom: [{configMapRef: {name: metricache-settings}}]
          env:
            - {name: ANALYTICS_IMAGE, value: set by the kustomization}
            - name: ANALYTICS_CONFIG
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['checksum/config']"}}
            - {name: METRICACHE_JWT_AUDIENCE, value: internal-services}
            # Each is optional, so that no change to Insight's Secrets keeps its pod from starting.
            - name: METRICACHE_SERVICE_TOKEN_URL
              valueFrom: {secretKeyRef: {name: insight-authenticator-config, key: APP__gears__authenticator__config__service_tokens__audience, optional: true}}
            - name: METRICACHE_CLICKHOUSE_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_url, optional: true}}
            - name: METRICACHE_CLICKHOUSE_DATABASE
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_database, optional: true}}
            - name: METRICACHE_CLICKHOUSE_USER
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_user, optional: true}}
            - name: METRICACHE_CLICKHOUSE_PASSWORD
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_password, optional: true}}
            - name: METRICACHE_REDIS_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__redis_url, optional: true}}
            - name: METRICACHE_IDENTITY_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__identity_url, optional: true}}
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
            - {name: metricache-service-key, mountPath: /etc/metricache/service, readOnly: true}
            - {name: metricache-ca, mountPath: /etc/insight/authn-ca, readOnly: true}
      volumes:
        - {name: metricache-catalog, configMap: {name: metricache-catalog, optional: true}}
        - {name: metricache-service-key, secret: {secretName: metricache-service-key, optional: true}}
        - name: metricache-ca
          secret: {secretName: insight-authenticator-authn-tls-cert, items: [{key: ca.crt, path: ca.crt}], optional: true}
