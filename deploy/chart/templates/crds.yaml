{{- /* Templates rather than Helm's crds/ folder, which `helm upgrade` would never update. */}}
{{- range $path, $_ := .Files.Glob "schemas/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
