package generate

import "testing"

// convertAndCheck fails each case whose output has the canary.
func TestConvert_Secrets(t *testing.T) {
	middleware := func(yaml string, expected ...string) conversionCase {
		job := newDynamicFileJob("http:\n  middlewares:\n    m: " + yaml)
		return conversionCase{job: job, expected: append(expected, "sensitive = true")}
	}
	rule := func(text, expected string) conversionCase {
		return conversionCase{job: newDynamicFileJob("http: {routers: {r: {rule: '" + text + "'}}}"), expected: []string{expected}}
	}
	runConversionCases(t, map[string]conversionCase{
		"DigestUsers":    middleware("{digestAuth: {users: 'ann:realm:CANARY'}}", "type = list(string)"),
		"UsersFile":      middleware("{basicAuth: {usersFile: /local/users}}", "users = var.m_basic_auth_users"),
		"HeaderName":     middleware("{headers: {customRequestHeaders: {X-Api-Key: CANARY, X-Env: prod}}}", `X-Env = "prod"`),
		"HeaderValue":    middleware("{headers: {customRequestHeaders: {X-Id: CANARY0123456789abcdefgh}}}"),
		"BearerToken":    middleware("{headers: {customRequestHeaders: {X-Upstream: Bearer CANARY}}}"),
		"URLCredentials": middleware("{forwardAuth: {address: 'https://ann:CANARY@sso.example.com'}}"),
		"URLQuery":       middleware("{forwardAuth: {address: 'https://sso.example.com/?api_key=CANARY'}}"),
		"URLPath":        middleware("{forwardAuth: {address: 'https://sso.example.com/CANARY0123456789abcdefgh'}}"),
		"InlineKey":      middleware("{forwardAuth: {tls: {key: '-----BEGIN PRIVATE KEY----- CANARY'}}}"),
		"RedisPassword":  middleware("{rateLimit: {redis: {password: CANARY}}}"),
		"PluginOption":   middleware("{plugin: {p: {oauth: {id: CANARY}, mode: live}}}", `mode = "live"`),
		"PluginKeys":     middleware("{plugin: {p: {apiKeys: {CANARY: ann}}}}", "type = any"),
		"MultilineLookup": middleware("\n      plugin:\n        p:\n          motd: |\n            {{ key \"motd\" }}\n",
			`motd = "${var.m_p_motd}\n"`),
		"LookupsInTwoSecrets": middleware(`{plugin: {p: {a: '{{ with secret "a" }}{{ .Data.v }}{{ end }}', `+
			`b: '{{ with secret "b" }}{{ .Data.v }}{{ end }}'}}}`, "a = var.m_p_a b = var.m_p_b"),
		"HeaderMatcher": rule("Host(`a`) && Header(`X-Token`, `CANARY`)", "Host(`a`) && Header(`X-Token`, `${var.r_rule_x_token}`)"),
		"QueryMatcher":  rule(`Query("secret=CANARY") && Header("Accept", "a")`, `Header(\"Accept\", \"a\")`),
		"InterpolatedVariable": {
			job: withEnv(newDynamicFileJob(`http: {middlewares: {m: {addPrefix: {prefix: '/{{ env "HOOK_SECRET" }}'}}}}`),
				map[string]string{"HOOK_SECRET": canary, "OTHER": canary, "HTTPS_PROXY": "http://a:CANARY@proxy"}),
			expected: []string{`prefix = "/${var.hook_secret}"`, "OTHER = var.other", "HTTPS_PROXY = var.https_proxy"},
		},
		"StaticSettings": {
			job: newJob("--metrics.influxdb2.token=CANARY", "--tracing.otlp.http.headers.Authorization=CANARY",
				"--providers.consulcatalog.endpoint.httpauth.password=CANARY"),
			expected: []string{"token = var.", "Authorization = var."},
		},
		"InlineCertificate": {
			job:      newDynamicFileJob("tls: {stores: {default: {defaultCertificate: {certFile: /a.crt, keyFile: 'CANARY=='}}}}"),
			expected: []string{"private_key_pem = var.default_certificate_key_file default = true"}, unexpected: []string{"dynamic_config"},
		},
	})
}
