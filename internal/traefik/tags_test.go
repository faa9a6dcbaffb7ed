package traefik

import (
	"bytes"
	"cmp"
	"strings"
	"testing"
	"text/template"

	"go.yaml.in/yaml/v3"
)

func newPoolWithTags(c Catalog) Pool {
	return Pool{
		Direct: true, HTTPPort: 80, HTTPSPort: 443, ConsulTags: &c,
		EntryPointNames: map[string]string{HTTPEntryPoint: "web", HTTPSEntryPoint: "websecure"},
	}
}

func TestDirectStatic_EscapesDefaultRuleAndConstraints(t *testing.T) {
	for _, text := range []string{
		"Host(`{{ .Name }}`)", `{{{ env "HOME" }}} '{{- key "x" -}}' ${attr.x}`, "a: b\r\n  # c\n{{`{{`}}\t\\ é",
		strings.Repeat("{{ long }} ", 40), "{",
	} {
		static := newPoolWithTags(Catalog{DefaultRule: text, Constraints: text}).RenderStatic(Task{})
		for _, source := range []string{static, PatchStatic(static, `{"tracing":{}}`)} {
			var rendered bytes.Buffer
			parsed, err := template.New("").Funcs(template.FuncMap{"env": func(string) string { return "x" }}).Parse(source)
			if err == nil {
				err = parsed.Execute(&rendered, nil)
			}
			var read struct {
				Providers struct {
					Consul catalogProvider `yaml:"consulCatalog"`
				}
			}
			err = cmp.Or(err, yaml.Unmarshal(rendered.Bytes(), &read))
			if err != nil || read.Providers.Consul.DefaultRule != text || read.Providers.Consul.Constraints != text {
				t.Errorf("%q: got %q, %v; expected the same text", text, read.Providers.Consul.DefaultRule, err)
			}
		}
	}
}
