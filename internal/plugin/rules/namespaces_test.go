package rules_test

import (
	"slices"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

func TestParseApp_NomadSuffixMeansOwnNamespace(t *testing.T) {
	for _, test := range []struct{ namespace, tag, expected string }{
		{"", "http.routers.a.middlewares=auth@nomad", "http.routers.a.middlewares=auth@nomad"},
		{"blue", "http.routers.a.middlewares=auth@nomad , b,c@file", "http.routers.a.middlewares=auth@nomad-blue,b@nomad-blue,c@file"},
		{"blue", "http.routers.a.middlewares=auth@nomad-green", "http.routers.a.middlewares=auth@nomad-green"},
		{"blue", "http.routers.a.service=api@nomad", "http.routers.a.service=api@nomad-blue"},
		{"blue", "http.middlewares.all.chain.middlewares=auth@nomad", "http.middlewares.all.chain.middlewares=auth@nomad-blue"},
		{"blue", "http.middlewares.m.basicauth.realm=staff@nomad", "http.middlewares.m.basicauth.realm=staff@nomad"},
	} {
		catalog := rules.Catalog{Provider: rules.FormatNomadProvider(test.namespace), Prefix: "traefik"}
		app := catalog.ParseApp("app", []string{"traefik." + test.tag}, rules.EntryPoints{HTTP: "web"})
		if got := (rules.Policy{}).RenderTags(app); !slices.Contains(got, "traefik."+test.expected) {
			t.Errorf("%s in namespace %q: got %q, expected %s", test.tag, test.namespace, got, test.expected)
		}
	}
}
