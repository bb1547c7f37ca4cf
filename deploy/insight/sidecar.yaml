# metricache inject applies this patch too.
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
          # It must outlast the sidecar's drain.
          lifecycle: {preStop: {exec: {command: [sleep, "10"]}}}
        - name: metricache
          image: metricache:0.1.0
          args: [serve]
          # Any further setting. METRICACHE_CACHE=false is the kill switch.
          envFrom: [{configMapRef: {name: metricache-settings, optional: true}}]
          # Each key of a Secret is optional, so that no change to Insight's Secrets keeps its pod from starting.
          env:
            - name: POD_TEMPLATE_HASH
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['pod-template-hash']"}}
            - name: INSIGHT_VISIBILITY_POLICY
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__visibility_policy, optional: true}}
            - name: INSIGHT_ENFORCE_TENANT_SCOPE
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__metric_catalog__enforce_tenant_scope, optional: true}}
            - name: INSIGHT_TENANT_METRICS_ENABLED
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__metric_catalog__tenant_metrics_enabled, optional: true}}
            - name: METRICACHE_CLICKHOUSE_DATABASE
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_database, optional: true}}
            - name: METRICACHE_UPSTREAM_REVISION
              value: $(POD_TEMPLATE_HASH)/$(INSIGHT_VISIBILITY_POLICY)/$(INSIGHT_ENFORCE_TENANT_SCOPE)/$(INSIGHT_TENANT_METRICS_ENABLED)/$(METRICACHE_CLICKHOUSE_DATABASE)
            - name: METRICACHE_CLICKHOUSE_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_url, optional: true}}
            - name: METRICACHE_CLICKHOUSE_USER
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_user, optional: true}}
            - name: METRICACHE_CLICKHOUSE_PASSWORD
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__clickhouse_password, optional: true}}
            - name: METRICACHE_REDIS_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__redis_url, optional: true}}
            - name: METRICACHE_IDENTITY_URL
              valueFrom: {secretKeyRef: {name: insight-analytics-config, key: APP__gears__analytics__config__identity_url, optional: true}}
            - name: METRICACHE_JWT_ISSUER
              valueFrom: {secretKeyRef: {name: insight-authenticator-config, key: APP__gears__authenticator__config__gateway_issuer, optional: true}}
            - name: METRICACHE_SERVICE_TOKEN_URL
              valueFrom: {secretKeyRef: {name: insight-authenticator-config, key: APP__gears__authenticator__config__service_tokens__audience, optional: true}}
            - {name: METRICACHE_JWT_AUDIENCE, value: internal-services}
            - {name: METRICACHE_JWT_CA_FILE, value: /etc/insight/authn-ca/ca.crt}
            - {name: METRICACHE_SERVICE_KEY_FILE, value: /etc/metricache/service/key.pem}
            - {name: METRICACHE_UPSTREAM_URL, value: "http://127.0.0.1:8081"}
            - {name: METRICACHE_LISTEN, value: ":8080"}
            - {name: METRICACHE_ADMIN_LISTEN, value: ":9090"}
            - {name: METRICACHE_DRAIN_DELAY, value: 5s}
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
