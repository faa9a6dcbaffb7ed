package traefik

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
)

// managedKeys are the keys of the static configuration that a user may not set, because routes and health checks depend
// on them or because they have a dedicated attribute. advice is appended to the error.
var managedKeys = []struct{ path, advice string }{
	{"entryPoints", "services declare them, and so can the static_config of an ingress_pool"},
	{"providers", "routes come from services alone"},
	{"ping", "the health check of each group relies on it"},
	{"api", "set dashboard_port"},
	{"log.level", "set traefik.log_level"},
	{"metrics.prometheus.entryPoint", "set metrics_port"},
	{"metrics.prometheus.manualRouting", "set metrics_port"},
	{"core", "set it in the static_config of an ingress_pool"},
	{"certificatesResolvers", "no route would use one, since Traefik's ACME cannot run on many nodes; use ingress_acme_issuer"},
}

// configurableSections are the top-level keys that Traefik reads, and that the static_config of a job or of a pool may have.
var configurableSections = []string{
	"accessLog", "experimental", "global", "hostResolver", "log", "metrics", "ocsp", "serversTransport", "spiffe",
	"tcpServersTransport", "tracing", coreKey, entryPointsKey,
}

// ParseStatic parses a user's patch of Traefik's static configuration, in YAML or JSON. It rejects a patch of
// managedKeys.
func ParseStatic(text string) (patch.Patch, error) {
	p, err := patch.FromYAML(text)
	if err := checkManagedKeys(p); err != nil {
		return "", err
	}
	return p, err
}

// checkManagedKeys rejects a patch of managedKeys, except those in allowedPaths.
func checkManagedKeys(p patch.Patch, allowedPaths ...string) error {
	for _, key := range managedKeys {
		if !slices.Contains(allowedPaths, key.path) && p.AffectsPath(strings.Split(key.path, ".")...) {
			return fmt.Errorf("it changes %s, which the provider sets: %s", key.path, key.advice)
		}
	}
	return nil
}

// dynamicSections are the top-level keys of Traefik's dynamic configuration.
var dynamicSections = []string{"http", "tcp", "udp", "tls"}

// ListIgnoredSections returns the top-level keys of p that Traefik silently ignores in a static configuration: sections
// of the dynamic configuration, and unknown keys.
func ListIgnoredSections(p patch.Patch) (dynamic, unknown []string) {
	for _, key := range p.Keys() {
		matchesKey := func(section string) bool { return strings.EqualFold(section, key) }
		switch topLevelKey, _, _ := strings.Cut(strings.ToLower(key), "."); {
		case slices.Contains(dynamicSections, topLevelKey):
			dynamic = append(dynamic, key)
		case !slices.ContainsFunc(configurableSections, matchesKey):
			unknown = append(unknown, key)
		}
	}
	return dynamic, unknown
}

// PatchStatic merges p over text, which is a result of [Pool.RenderStatic]. It escapes Nomad template actions in p.
func PatchStatic(text string, p patch.Patch) string {
	if p == "" {
		return text
	}
	var base patch.Object
	err := yaml.Unmarshal([]byte(text), &base)
	literal := patch.Patch(escapeTemplate(string(p))) // In JSON, "{{" can occur only inside a string.
	var merged []byte
	if err == nil {
		merged, err = yaml.Marshal(patch.Merge(base, literal.Object()))
	}
	if err != nil {
		panic("traefik: cannot encode the static configuration: " + err.Error())
	}
	return string(merged)
}
