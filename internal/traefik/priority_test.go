package traefik_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// findSelectedRouter sends a request to url, and returns the name of the router that the access log reports for it.
// requestID must be unique within the test.
func findSelectedRouter(p *proxy, url string, requestID int) (name string) {
	got := p.sendRequest(fmt.Sprint(url, "?request=", requestID))
	fixture.NoError(p.t, got.err)
	// Traefik does not log routers with an internal service. Without allowed_cidrs, only the rejection router returns 403.
	if got.status == http.StatusForbidden {
		return "ingress_reject_https"
	}
	entryPattern := regexp.MustCompile(fmt.Sprintf(`\?request=%d HTTP.* "(\w+)@plugin-ingress"`, requestID))
	fixture.WaitUntil(p.t, func() error {
		match := entryPattern.FindStringSubmatch(p.readLog())
		if match == nil {
			return fmt.Errorf("the access log has no entry with a router for %s", url)
		}
		name = match[1]
		return nil
	})
	return name
}

// TestComputePriority_DocumentedRequests runs the example in the doc comment of computePriority.
func TestComputePriority_DocumentedRequests(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{AccessLog: true}, func(t *testing.T, p *proxy) {
		admin := newWebRoute(t, "admin", "/admin", "www.app.test")
		admin.BasicAuthUsers = []string{aliceCredentials}
		p.loadRoutes(
			newWebRoute(t, "fallback", "/", "*"),
			newWebRoute(t, "tenants", "/", "*.app.test"),
			newWebRoute(t, "manual", "/docs/manual", "*.app.test"),
			newWebRoute(t, "docs", "/docs", "www.app.test"),
			admin,
		)
		var loaded struct {
			Routers map[string]struct{ Priority int }
		}
		fixture.NoError(t, json.Unmarshal([]byte(p.get(p.DashboardPort, "/api/rawdata").body), &loaded))

		for i, test := range []struct {
			address, router string
			priority        int
		}{
			{"other.test/docs", "fallback_any", 18},
			{"a.app.test/docs", "tenants_wildcard", 3873},
			{"a.app.test/docs/manual", "manual_wildcard", 4038},
			{"www.app.test/x", "tenants_wildcard_clean", 3876},
			{"www.app.test/", "tenants_wildcard_clean_root", 3879},
			{"www.app.test/docs/manual", "docs_clean", 7791},
			{"www.app.test/Admin", "admin_variant1", 7800},
			{"www.app.test/admin", "admin_clean", 7806},
			{"www.app.test/docs/..;/admin", "ingress_reject_https", 11562},
		} {
			router := findSelectedRouter(p, "https://"+test.address, i)
			if priority := loaded.Routers[router+"@plugin-ingress"].Priority; router != test.router || priority != test.priority {
				t.Errorf("%s: got %s with priority %d, expected %s with %d", test.address, router, priority, test.router, test.priority)
			}
		}
	})
}
