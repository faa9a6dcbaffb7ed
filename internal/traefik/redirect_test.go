package traefik_test

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestRedirect_PreservesPathAndQuery(t *testing.T) {
	runOnEachTraefik(t, traefik.Pool{PublicHTTPSPort: 443}, func(t *testing.T, p *proxy) {
		redirect := func(name, prefix, to string, permanent bool, host string) traefik.Route {
			return traefik.Route{Name: name, Protocol: traefik.HTTP, Web: traefik.Web{
				Hosts: []string{host}, PathPrefix: prefix, StripPathPrefix: true, Redirect: traefik.Redirect{To: to, Permanent: permanent},
			}}
		}
		private := redirect("private", "", "https://app.test", true, "private.test")
		private.BasicAuthUsers = []string{aliceCredentials}
		p.loadRoutes(
			newWebRoute(t, "app", "", "app.test"), redirect("www", "", "HTTPS://App.Test/", true, "www.app.test"), private,
			redirect("blog", "/blog", "http://blog.test:8080/Posts", false, "app.test"),
			redirect("rest", "", "https://app.test", false, "*"),
		)
		for address, expected := range map[string]string{
			"https://www.app.test/":               "301 https://app.test/",
			"https://www.app.test:443/a%2Fb?c=$1": "301 https://app.test/a%2Fb?c=$1",
			"https://www.app.test/@other.test":    "301 https://app.test/@other.test",
			"http://www.app.test/a":               "301 https://www.app.test/a",
			"https://app.test/blog/1?a":           "302 http://blog.test:8080/Posts/1?a",
			"https://app.test/x":                  "app /x",
			"https://a.b.c.test/x":                "302 https://app.test/x",
			"https://127.0.0.1/x":                 "302 https://app.test/x",
			"https://private.test/":               "401",
		} {
			if got := formatResponse(p.sendRequest(address)); got != expected {
				t.Errorf("%s: got %q, expected %q", address, got, expected)
			}
		}
	})
}
