package plugin

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func formatMiddlewareField(middleware string) string {
	return `"usersFiles": {"0a.htpasswd": ""}, "traefik": {"http": {"middlewares": {"m": ` + middleware + `}}}`
}

// routesErrors maps the fields of routes to a substring of their error, which is empty if they are valid.
var routesErrors = map[string]string{
	`"traefik": {}`:             "",
	`"traefik": {}, "later": 1`: `unknown field "later"`,
	`"traefik": {"ftp": {}}`:    `in the field traefik: json: unknown field "ftp"`,

	`"traefik": {}, "backends": [{"shares": [{"peer": "p"}]}]`:          `unknown field "peer"`,
	`"traefik": {}, "backends": [{"service": "s", "scheme": "ftp"}]`:    `backend s: unknown scheme "ftp"`,
	`"traefik": {}, "backends": [{"scheme": "tcp", "shares": [{}]}]`:    `unknown discovery ""`,
	`"traefik": {}, "backends": [{"scheme": "tcp", "loadBalancer": 1}]`: "cannot unmarshal number",

	`"traefik": {}, "usersFiles": {"../0a.htpasswd": ""}`:                            "invalid name",
	`"traefik": {}, "dynamicConfig": {"path": "pool"}`:                               "",
	`"traefik": {}, "dynamicConfig": {"path": "pool/traefik"}`:                       "must be in the variable pool",
	`"traefik": {"tls": {"certificates": [{"keyFile": "k"}]}}`:                       "may not have certificates",
	`"traefik": {"http": {"serversTransports": {"t": {"CERTIFICATES": []}}}}`:        "client certificate",
	`"traefik": {"tcp": {"serversTransports": {"t": {"tls": {"certificates": 1}}}}}`: "client certificate",

	`"traefik": {"http": {"routers": {"r": {"service": "api@internal", "entryPoints": ["ingress_dashboard"]}}}}`: "",
	`"traefik": {"http": {"routers": {"r": {"service": "api@internal", "entryPoints": ["ingress_http"]}}}}`:      "Traefik's API",
	`"traefik": {"http": {"routers": {"r": {"SERVICE": "\u0061pi@internal"}}}}`:                                  "Traefik's API",
	`"traefik": {"http": {"services": {"s": {"weighted": {}}}}}`:                                                 "must be a loadBalancer",

	formatMiddlewareField(`{"basicAuth": {"usersFile": "0a.htpasswd"}}`):                   "",
	formatMiddlewareField(`{"basicAuth": {"usersFile": "../secrets/keys.json"}}`):          "only a usersFile",
	formatMiddlewareField(`{"basicAuth": {"usersFile": "0a.htpasswd", "USERSFILE": "k"}}`): "only a usersFile",
	formatMiddlewareField(`{"BasicAuth": {"usersFile": "k"}}`):                             "exactly one",
	formatMiddlewareField(`{"headers": {}, "digestAuth": {}}`):                             "exactly one",
	formatMiddlewareField(`{"plugin": {"other": {"rateLimit": {}}}}`):                      "exactly one",
	formatMiddlewareField(`{"plugin": {"ingress-middleware": {"clientCertificate": {}}}}`): "exactly one",

	formatMiddlewareField(`{"plugin": {"other": {}}, "plugin": {"ingress-middleware": {"rateLimit": {}}}}`): "",
}

func TestParseRoutes_RejectsUnknownAndUnsafeValues(t *testing.T) {
	for fields, expected := range routesErrors {
		routes, err := parseRoutes([]byte("{"+fields+"}"), &settings{config: protocol.Config{DynamicConfig: "pool"}})
		if (err == nil) != (expected == "") || err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", fields, err, expected)
		}
		if err == nil && strings.Contains(string(routes.traefik.HTTP.Middlewares["m"]), "other") {
			t.Errorf("%s: a duplicate key reaches Traefik", fields)
		}
	}
}

// FuzzParseVariableText uses each input both as the text and as the JSON in it. Accepted routes must render as valid JSON.
func FuzzParseVariableText(f *testing.F) {
	for fields := range routesErrors {
		f.Add("{" + fields + "}")
	}
	f.Add(`{"traefik": {"http": {"routers": null}}, "external": {"wildcardRouters": ["a"]}, "backends": [{"scheme": "h2c"}]}`)
	f.Add(protocol.Compress([]byte(`{"traefik": {}}`)) + protocol.Separator)
	f.Fuzz(func(t *testing.T, input string) {
		for _, text := range []string{input, protocol.Compress([]byte(input)) + protocol.Separator} {
			in := newTestInputs()
			routes, err := parseVariableText(text, in.settings)
			if err != nil {
				continue
			}
			in.variable = &routesVersion{routes: routes}
			if _, out := reconcile(state{desired: in.variable, active: in.variable}, in); !json.Valid(out.configuration) {
				t.Errorf("got the configuration %s", out.configuration)
			}
		}
	})
}
