package rules

import (
	"fmt"
	"strings"
	"testing"
)

func listHostsOfTags(tags ...string) []string {
	entryPoints := EntryPoints{HTTP: "web", HTTPS: "websecure", External: []string{"db"}}
	app := Catalog{Provider: NomadProvider, Prefix: "traefik"}.ParseApp("app", tags, entryPoints)
	return Policy{Settings: Settings{EntryPoints: entryPoints}}.ListTLSHosts(app.Routers)
}

func TestListTLSHosts(t *testing.T) {
	for tags, expected := range map[string]string{
		"http.routers.r.rule=Host(`A.b.`) || Host(`c.d`) && !Host(`e.f`)":                       "a.b c.d",
		"http.routers.r.rule=Host(`*.b`) || HostRegexp(`a.b`)":                                  "",
		"http.routers.r.rule=Host(`a.b`);http.routers.r.entrypoints=web":                        "",
		"http.routers.r.rule=Host(`a.b`);http.routers.r.entrypoints=db;http.routers.r.tls=true": "a.b",
		"tcp.routers.r.rule=HostSNI(`a.b`);tcp.routers.r.entrypoints=db;tcp.routers.r.tls=true": "a.b",
		"tcp.routers.r.rule=HostSNI(`a.b`);tcp.routers.r.tls.passthrough=true":                  "",
		"http.routers.r.rule=Host(`a.b`);http.routers.r.tls.domains[0].main=bank.test":          "a.b",
	} {
		got := listHostsOfTags(strings.Split("traefik."+strings.ReplaceAll(tags, ";", ";traefik."), ";")...)
		if strings.Join(got, " ") != expected {
			t.Errorf("%s: got %q, expected %q", tags, got, expected)
		}
	}
}

func TestListTLSHosts_Limit(t *testing.T) {
	var tags []string
	for i := range MaxTLSHosts/4 + 1 {
		const tag = "traefik.http.routers.r%d.rule=Host(`a.t%[1]d`) || Host(`b.t%[1]d`) || Host(`c.t%[1]d`) || Host(`d.t%[1]d`)"
		tags = append(tags, fmt.Sprintf(tag, i))
	}
	if got := len(listHostsOfTags(tags...)); got != MaxTLSHosts {
		t.Errorf("got %d hosts, expected %d", got, MaxTLSHosts)
	}
}
