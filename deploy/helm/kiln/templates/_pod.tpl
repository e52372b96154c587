{{/* A workload's selector and pod. It takes a list of the root and a role. */}}
{{- define "kiln.pod" -}}
{{- $root := first . }}{{ $role := last . }}{{ $values := $root.Values }}
{{- $own := get $values $role }}
{{- $name := include "kiln.name" $root }}
{{- $tokens := include "kiln.tokensSecret" $root }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $values.access.tlsSecret) -}}
selector:
  matchLabels:
    {{- include "kiln.selector" $root | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
template:
  metadata:
    labels:
      {{- include "kiln.labels" $root | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
    annotations:
      {{- /* kilnd reads these only at its start. Tokens and certificates need no restart. */}}
      checksum/settings: {{ print (include "kiln.config" .) (toJson $values.credentials.variables) | sha256sum | quote }}
  spec:
    serviceAccountName: {{ $name }}
    automountServiceAccountToken: false
    enableServiceLinks: false
    {{- /* The pause container then reaps the tools of a job that was killed. */}}
    shareProcessNamespace: true
    terminationGracePeriodSeconds: {{ add $values.shutdownGrace 30 }}
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      runAsGroup: 10001
      fsGroup: 10001
      seccompProfile: { type: RuntimeDefault }
    imagePullSecrets: {{ toJson $values.imagePullSecrets }}
    nodeSelector: {{ toJson $own.nodeSelector }}
    affinity: {{ toJson $own.affinity }}
    tolerations: {{ toJson $own.tolerations }}
    containers:
      - name: kilnd
        image: {{ printf "%s:%s" $own.image.repository ($own.image.tag | default $root.Chart.AppVersion) | quote }}
        args: ["--config=/run/kiln/config/{{ $role }}.toml", "--node-name=$(NODE_NAME)"]
        env:
          - name: NODE_NAME
            valueFrom:
              fieldRef: { fieldPath: {{ ternary "spec.nodeName" "metadata.name" (eq $role "cache") }} }
        envFrom:
          {{- $made := ternary "" (print $name "-credentials") (empty $values.credentials.variables) }}
          {{- range compact (list $made $values.credentials.existingSecret $own.existingSecret) }}
          - secretRef: { name: {{ quote . }} }
          {{- end }}
        ports:
          - { name: grpc, containerPort: 7070 }
          - { name: http, containerPort: 7071 }
          {{- range include "kiln.toolCaches" $root | fromJsonArray }}
          - { name: {{ .name }}, containerPort: {{ .port }} }
          {{- end }}
        startupProbe:
          httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
          periodSeconds: 2
          {{- /* A large store takes a while to open. */}}
          failureThreshold: 300
        livenessProbe:
          httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{ toJson $own.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: { drop: [ALL] }
        volumeMounts:
          - { name: store, mountPath: /var/cache/kiln }
          - { name: tmp, mountPath: /tmp }
          - { name: config, mountPath: /run/kiln/config, readOnly: true }
          {{- if $tokens }}
          - { name: tokens, mountPath: /run/kiln/tokens, readOnly: true }
          {{- end }}
          {{- if $values.access.tlsSecret }}
          - { name: tls, mountPath: /run/kiln/tls, readOnly: true }
          {{- end }}
          {{- range $values.extraVolumeMounts }}
          - {{ toJson . }}
          {{- end }}
    volumes:
      - {{ merge (dict "name" "store") ($own.volume | default (dict "emptyDir" dict)) | toJson }}
      - { name: tmp, emptyDir: {} }
      - { name: config, configMap: { name: {{ $name }} } }
      {{- with $tokens }}
      - { name: tokens, secret: { secretName: {{ quote . }}, defaultMode: 0440 } }
      {{- end }}
      {{- with $values.access.tlsSecret }}
      - { name: tls, secret: { secretName: {{ quote . }}, defaultMode: 0440 } }
      {{- end }}
      {{- range $values.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}
