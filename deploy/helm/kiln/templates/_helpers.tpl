{{/* Short enough to take a role's name and stay a DNS label. */}}
{{- define "kiln.name" -}}
{{- ternary .Release.Name (printf "%s-kiln" .Release.Name) (contains "kiln" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "kiln.selector" -}}
app.kubernetes.io/name: kiln
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kiln.labels" -}}
{{ include "kiln.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The Secret with the token file, or nothing. */}}
{{- define "kiln.tokensSecret" -}}
{{- .Values.access.tokensSecret | default (ternary "" (printf "%s-tokens" (include "kiln.name" .)) (empty .Values.access.tokens)) }}
{{- end }}

{{/* What starts an address of kiln's. */}}
{{- define "kiln.scheme" -}}
{{- if .Values.access.tlsSecret }}https://{{ end }}
{{- end }}

{{/* The open ports of other tools' caches, as a JSON list. Each name is also a key of kilnd's config file. */}}
{{- define "kiln.toolCaches" -}}
{{- $open := list }}
{{- range $protocol, $port := dict "http" 7072 "redis" 7073 }}
{{- $own := get $.Values.toolCaches $protocol }}
{{- if $own.enabled }}
{{- $scheme := ternary (include "kiln.scheme" $) "" $own.tls }}
{{- $open = append $open (dict "name" (print "cache-" $protocol) "port" $port "scheme" $scheme) }}
{{- end }}
{{- end }}
{{- toJson $open }}
{{- end }}

{{/* kilnd's config file. It takes a list of the root and a role. */}}
{{- define "kiln.config" -}}
{{- $root := first . }}{{ $role := last . }}{{ $values := $root.Values }}
{{- $scheme := include "kiln.scheme" $root }}
{{- /* A folder inside the volume, since an emptyDir itself is open to every user. */}}
{{- $config := dict "dir" "/var/cache/kiln/node" "shutdown-grace" $values.shutdownGrace }}
{{- $_ := set $config "listen" (list (print $scheme "0.0.0.0:7070")) }}
{{- $_ = set $config "http" (print $scheme "0.0.0.0:7071") }}
{{- range include "kiln.toolCaches" $root | fromJsonArray }}
{{- $_ = set $config .name (list (print .scheme "0.0.0.0:" .port)) }}
{{- end }}
{{- $_ = set $config "shared-store" (required "set fleet.sharedStore" $values.fleet.sharedStore) }}
{{- if $values.fleet.nats }}
{{- $_ = set $config "nats" $values.fleet.nats }}
{{- else if not (or $values.credentials.existingSecret (hasKey $values.credentials.variables "KILN_NATS")) }}
{{- fail "set fleet.nats, or put KILN_NATS among the credentials" }}
{{- end }}
{{- if $scheme }}
{{- $_ = set $config "tls-cert" "/run/kiln/tls/tls.crt" }}
{{- $_ = set $config "tls-key" "/run/kiln/tls/tls.key" }}
{{- end }}
{{- if include "kiln.tokensSecret" $root }}
{{- $_ = required "set access.tlsSecret: kiln sends no token in clear text" $values.access.tlsSecret }}
{{- $_ = set $config "tokens" "/run/kiln/tokens/tokens" }}
{{- else if not $values.access.allowUnauthenticated }}
{{- fail "set access.tokensSecret or access.tokens, or else access.allowUnauthenticated" }}
{{- end }}
{{- if $values.access.allowUnauthenticated }}
{{- $_ = set $config "allow-unauthenticated" true }}
{{- $_ = set $config "without-token" "compile" }}
{{- end }}
{{- range list $values.config (get $values $role).config }}
{{- range $key, $value := . }}{{ $_ = set $config $key $value }}{{ end }}
{{- end }}
{{- if eq $role "cache" }}{{ $_ = set $config "workers" 0 }}{{ end }}
{{- /* Not toToml, which writes Helm's whole numbers as 4.0. */}}
{{- range $key, $value := $config }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
