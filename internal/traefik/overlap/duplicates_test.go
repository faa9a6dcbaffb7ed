package overlap_test

import (
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestNewInventory_ReportsDuplicateRouters(t *testing.T) {
	formatTags := func(router, option string) []string {
		prefix := "traefik.http.routers." + router + "."
		return []string{"traefik.enable=true", prefix + "rule=Host(`a.test`)", prefix + option}
	}
	for _, c := range []struct {
		router, option string
		isDuplicate    bool
	}{
		{"second", "entrypoints=web,websecure", true},
		{"second", "entrypoints=websecure", false},
		{"second", "priority=5", false},
		{"second", "tls=true", false},
		{"first", "entrypoints=web", false},
	} {
		apps := map[string][]string{"a": formatTags("first", "entrypoints=web"), "b": formatTags(c.router, c.option)}
		got := strings.Join(newInventory(t, traefik.Catalog{}, apps).Rejections, "\n")
		if strings.HasPrefix(got, "b: the router second has the rule and priority of first@consulcatalog") != c.isDuplicate {
			t.Errorf("%+v: got the rejections %q", c, got)
		}
	}
}
