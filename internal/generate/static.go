package generate

import (
	"regexp"
	"slices"
	"strings"
)

// jobSections are the top-level static keys that a job's traefik.static_config accepts.
var jobSections = strings.Fields(
	"accessLog experimental global hostResolver log metrics ocsp serversTransport spiffe tcpServersTransport tracing")

// unsupportedKeys are the paths below jobSections that cannot be carried over.
var unsupportedKeys = []struct {
	path, reason    string
	isAccessControl bool
}{
	{"metrics.prometheus.entryPoint", "a pool serves metrics on a dynamic port, which is registered as ingress-metrics", false},
	{"metrics.prometheus.manualRouting", "a pool serves metrics on a dynamic port, which is registered as ingress-metrics", false},
	{"metrics.influxDB", "Traefik 3 does not have it", false},
	{"experimental.http3", "Traefik 3 needs only the entrypoint's http3", false},
	{"experimental.hub", "Traefik 3 does not have it", false},
	{"experimental.localPlugins", "a pool does not have the plugins' source, so the routers that use them are disabled", true},
	{"log.filePath", "a pool does not have the old task's volumes, and logs to standard output", false},
	{"accessLog.filePath", "a pool does not have the old task's volumes, and logs to standard output", false},
}

var logLevels = []string{"DEBUG", "INFO", "WARN", "ERROR", "FATAL", "PANIC"}

// convertJobSettings sets log_level, access_log and static_config in the job's traefik attribute.
func (c *converter) convertJobSettings(attributes *node) {
	if level := strings.ToUpper(c.static.find("log", "level").getText()); slices.Contains(logLevels, level) {
		attributes.set("log_level", newString(level))
	} else if level != "" {
		c.warn("log.level", "it is not carried over. Set traefik.log_level to one of %s", strings.Join(logLevels, ", "))
	}
	c.static.take("log", "level")
	for _, key := range unsupportedKeys {
		if n := c.static.take(strings.Split(key.path, ".")...); n != nil {
			c.addFinding(key.isAccessControl, n.path, "it is not carried over: %s", key.reason)
		}
	}
	if c.isTraefik2() && c.static.take("tracing") != nil {
		c.warn("tracing", "it is not carried over: Traefik 3 has only OpenTelemetry. Set tracing.otlp in traefik.static_config")
	}
	c.static.removeIfEmpty("log")
	c.static.removeIfEmpty("experimental")
	c.static.removeIfEmpty("metrics", "prometheus") // A pool always has these metrics.
	if accessLog := c.static.find("accessLog"); accessLog.isTable() && len(accessLog.children) == 0 {
		c.static.remove(accessLog)
		attributes.set("access_log", newLiteral("true"))
	}
	staticConfig := newTable()
	for _, section := range c.static.listChildren() {
		if containsFold(jobSections, section.key) {
			c.static.remove(section)
			staticConfig.set(section.key, c.extractVariables(section))
		}
	}
	attributes.set("static_config", staticConfig.toYAML())
}

// remainderReasons explains the keys that no step converts. The first pattern that matches a path applies to all keys below it.
var remainderReasons = []struct {
	pattern         *regexp.Regexp
	reason          string
	isAccessControl bool
}{
	{regexp.MustCompile(`(?i)^providers\.(consulCatalog|nomad)\.(endpoint\.(datacenter|region)|namespaces?|partition)$`),
		"a pool reads its own datacenter and region, which may have other apps", true},
	{regexp.MustCompile(`(?i)^providers\.(consulCatalog|nomad)\.endpoint\.`), "a pool connects to the agents of its node", false},
	{regexp.MustCompile(`(?i)^providers\.(providersThrottleDuration|(consulCatalog|nomad|file)\.(refreshInterval|watch|stale|cache|` +
		`requireConsistent|throttleDuration|allowEmptyServices|strictChecks|debugLogGeneratedTemplate))$`),
		"a pool has its own settings for watching its sources", false},
	{regexp.MustCompile(`(?i)^providers\.(consulCatalog|nomad|file)$|^providers\.(consulCatalog|nomad)\.endpoint$`), "", false},
	{regexp.MustCompile(`(?i)^providers\.`),
		"a pool has no such provider or option. Move its routers and middlewares to dynamic_config", true},
	{regexp.MustCompile(`(?i)^api($|\.)`), "a pool serves the dashboard only on dashboard_port, with no authentication", false},
	{regexp.MustCompile(`(?i)^ping($|\.)`), "a pool serves /ping on health_port", false},
	{regexp.MustCompile(`(?i)^certificatesResolvers\..*\.storage$`),
		"the issuer orders new certificates, and keeps them in Nomad variables", false},
	{regexp.MustCompile(`(?i)^certificatesResolvers\..*\.tlsChallenge$`),
		"the issuer has no TLS-ALPN-01, and uses HTTP-01 or DNS-01", false},
	{regexp.MustCompile(`(?i)^certificatesResolvers\..*\.(dnsChallenge|httpChallenge|eab|propagation)$`), "", false},
	{regexp.MustCompile(`(?i)^certificatesResolvers\.[^.]+\.(acme\.|tailscale)`), "the issuer has no such setting", false},
	{regexp.MustCompile(`(?i)^(http|tcp|udp|tls)$`), "Traefik ignores dynamic configuration in its static configuration", false},
	{regexp.MustCompile(`(?i)^(pilot|configFile)$`), "it has no effect in a pool", false},
}

// reportRemainingStaticKeys lists every key that is still in c.static.
func (c *converter) reportRemainingStaticKeys() {
	for _, n := range c.static.children {
		c.reportRemainder(n)
	}
}

func (c *converter) reportRemainder(n *node) {
	for _, entry := range remainderReasons {
		if !entry.pattern.MatchString(n.path) {
			continue
		}
		if entry.reason == "" { // Its children have the reasons.
			break
		}
		c.addFinding(entry.isAccessControl, n.path, "it is not carried over: %s", entry.reason)
		return
	}
	if !n.isTable() {
		c.flagAccessControl(n.path, "it is not carried over, and its effect is unknown")
		return
	}
	if len(n.children) == 0 {
		c.warn(n.path, "it is empty, and is not carried over")
	}
	for _, child := range n.children {
		c.reportRemainder(child)
	}
}
