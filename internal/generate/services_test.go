package generate

import "testing"

func TestConvert_Services(t *testing.T) {
	const dynamic = "http: {middlewares: {login: {basicAuth: {}}}}\ntls: {options: {mtls: {}}}"
	args := []string{"--providers.consulcatalog", "--entrypoints.web.address=:80", "--entrypoints.websecure.address=:443"}
	plain := newDynamicFileJob(dynamic, args...)
	redirecting := newDynamicFileJob(dynamic, append(args, "--entrypoints.web.http.redirections.entrypoint.to=websecure",
		"--entrypoints.websecure.http.tls")...)
	// routed returns an app whose router has a rule and further options.
	routed := func(name, rule string, options ...string) App {
		tags := []string{"http.routers." + name + ".rule=" + rule}
		for _, option := range options {
			tags = append(tags, "http.routers."+name+"."+option)
		}
		return newApp(name, tags...)
	}
	const host = "Host(`a.test`)"
	rejected := func(reason string, apps ...App) conversionCase {
		return conversionCase{
			job: redirecting, apps: apps, unexpected: []string{`"ingress_service" "a"`},
			expected: []string{"router a: it stays in tags: " + reason},
		}
	}
	differing := routed("a", host)
	differing.InstanceTags = append(differing.InstanceTags, []string{"traefik.enable=false"})
	runConversionCases(t, map[string]conversionCase{
		"PlainHTTP": {job: plain, apps: []App{routed("a", host)}, expected: []string{`hosts = ["a.test"] tls = "none"`}},
		"HTTPSWithoutRedirect": {
			job: plain, apps: []App{routed("a", host, "tls=true")},
			expected: []string{"would redirect"}, unexpected: []string{"ingress_service"},
		},
		"LongerPrefixOfAnyHost": {
			job: redirecting, apps: []App{routed("a", host), routed("b", "PathPrefix(`/b`)", "priority=99")},
			expected: []string{`excluded_path_prefixes = ["/b"]`},
		},
		"FallbackOfLowerPriority": {
			job: redirecting, apps: []App{routed("a", host), routed("b", "HostRegexp(`.+`)", "priority=1")},
			expected: []string{`"ingress_service" "a"`},
		},
		"HigherPriority": rejected("the router b@consulcatalog takes",
			routed("a", host), routed("b", "Method(`PUT`)", "priority=99")),
		"NarrowerRule": rejected("the router b@consulcatalog takes",
			routed("a", host), routed("b", host+" && ClientIP(`10.0.0.0/8`)")),
		"ProtectedParent": rejected("the router b@consulcatalog also",
			routed("a", host+" && PathPrefix(`/a`)"), routed("b", host, "middlewares=login@file")),
		"OtherTLSOptions": rejected("the router b@consulcatalog has",
			routed("a", host), routed("b", host+" && Path(`/b`)", "tls.options=mtls@file")),
		"TrailingSlash":           rejected("a service cannot have", routed("a", host+" && PathPrefix(`/a/`)")),
		"TwoPrefixes":             rejected("its rule is not", routed("a", host+" && (PathPrefix(`/a`) || PathPrefix(`/b`))")),
		"NegatedPrefix":           rejected("its rule is not", routed("a", host+" && !PathPrefix(`/a`)")),
		"UnknownOption":           rejected("a service has no equivalent", routed("a", host, "observability.metrics=false")),
		"OtherService":            rejected("it does not lead", routed("a", host, "service=nas@file")),
		"MissingMiddleware":       rejected("the definition", routed("a", host, "middlewares=sso@file")),
		"StickySessions":          rejected("a service has no exact", newApp("a", "http.services.a.loadbalancer.sticky.cookie=true")),
		"SharedService":           rejected("the app b has", routed("a", host), newApp("b", "http.services.a.loadbalancer.server.port=80")),
		"DifferentTags":           rejected("its instances", differing),
		"SidecarOutsideMesh":      rejected("its sidecar", routed("a", host), newApp("a-sidecar-proxy", "http.routers.a.rule="+host)),
		"MeshWithoutConnectAware": {job: plain, apps: []App{newApp("a", "consulcatalog.connect=true")}, isAccessControl: true},
		"InvalidName": {
			job: redirecting, apps: []App{newApp("My_App.${x}")},
			expected: []string{`name = "my-app-x"`, `destination = "My_App.$${x}"`},
		},
	})
}
