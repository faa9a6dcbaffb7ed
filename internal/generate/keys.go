package generate

import (
	"regexp"
	"strings"
)

// staticKeys has the documented letter case of Traefik's static keys, which flags and environment variables usually lack.
// Traefik ignores the case, so a key that is missing here only looks different.
var staticKeys = indexByLowerCase(`accessLog addEntryPointsLabels addInternals addRoutersLabels addServicesLabels advertisedPort
	allowACMEByPass asDefault bufferingSize caServer certificatesResolvers certResolver checkNewVersion connectAware connectByDefault
	consulCatalog defaultMode defaultRule defaultRuleSyntax dialTimeout dnsChallenge entryPoint entryPoints exposedByDefault filePath
	forwardedHeaders forwardingTimeouts graceTimeOut hostResolver httpChallenge idleConnTimeout idleTimeout insecureSkipVerify keyType
	lifeCycle localPlugins manualRouting maxConcurrentStreams maxHeaderBytes maxIdleConnsPerHost minDuration moduleName proxyProtocol
	readTimeout refreshInterval requestAcceptGraceTimeout respondingTimeouts responseHeaderTimeout retryAttempts reusePort rootCAs
	sampleRate sendAnonymousUsage serversTransport serviceName statusCodes tcpServersTransport tlsChallenge trustedIPs writeTimeout
	acme address api core dashboard domains email experimental file format global http http2 http3 insecure level log main metrics
	middlewares options permanent ping plugins prometheus providers redirections sans scheme tls to tracing transport udp version`)

func indexByLowerCase(names string) map[string]string {
	index := map[string]string{}
	for name := range strings.FieldsSeq(names) {
		index[strings.ToLower(name)] = name
	}
	return index
}

var (
	// namedTablePattern matches the path of a table whose keys are case-sensitive names, or lead to a plugin's options.
	namedTablePattern = regexp.MustCompile(`(?i)^(entryPoints|certificatesResolvers|experimental\.(local)?plugins(\..*\.settings.*)?|` +
		`(http|tcp|udp|tls)\.[a-z]+|(http|tcp)\.middlewares\..*\.plugin(\..*)?|` +
		`(accessLog|log|metrics|tracing)\..*(names|headers|headerLabels|attributes|additionalLabels))$`)
	// featurePattern matches the path of a static table that "true" enables and "false" disables.
	featurePattern = regexp.MustCompile(`(?i)^(accessLog|api|ping|log|tracing|hostResolver|ocsp|(providers|metrics)\.` +
		`(consulCatalog|nomad|file|docker|prometheus|datadog|statsd|influxDB2?|otlp)|.*\.otlp(\.(http|grpc))?|experimental\.fastProxy|` +
		`entryPoints\.[^.]+\.(http\.tls|http3|proxyProtocol)|certificatesResolvers\..*\.(acme\.(dns|http|tls)Challenge|tailscale))$`)
	// listPattern matches the path of a list that Traefik also accepts as comma-separated text.
	listPattern = regexp.MustCompile(`(?i)^(entryPoints\..*\.(middlewares|trustedIPs|sans|connection)|.*\.(rootCAs|caCertificates)|` +
		`metrics\..*\.(buckets|explicitBoundaries)|accessLog\.filters\.statusCodes|` +
		`(http|tcp|udp)\.routers\..*\.(entryPoints|middlewares))$`)
	// accessControlPattern matches the path of a setting that restricts clients, or that contains such settings.
	accessControlPattern = regexp.MustCompile(`(?i)^(entryPoints|providers|experimental)$|^entryPoints\.|` +
		`^(http|tcp|udp)($|\.(routers|middlewares))|\.middlewares|^tls($|\.options)|^providers\.|^experimental\.(local)?plugins`)
)
