package plugin

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
)

// The files of an order's Traefik. It reads JSON as YAML.
const (
	staticFile  = "static.yml"
	routerFile  = "router.yml"
	storageFile = "acme.json"
	caFile      = "ca.pem"
)

const resolverName = "issuer"

// staticTemplate takes the path of the routerFile and the resolver's settings. The entrypoint is only a formality, since pools
// answer the challenges. At the level INFO, a process that has outlived its issuer dies of SIGPIPE before it renews anything.
const staticTemplate = `{
"global": {"checkNewVersion": false, "sendAnonymousUsage": false},
"log": {"level": "INFO", "format": "json"},
"entryPoints": {"unused": {"address": "127.0.0.1:0"}},
"providers": {"file": {"filename": %s, "watch": false}},
"certificatesResolvers": {"` + resolverName + `": {"acme": %s}}
}`

// routerTemplate takes the name to order.
const routerTemplate = `{"http": {"routers": {"order": {
"rule": "Path(` + "`/unused`" + `)", "service": "noop@internal",
"tls": {"certResolver": "` + resolverName + `", "domains": [{"main": %s}]}
}}}}`

// resolverStorage is a resolver's part of acme.json.
type resolverStorage struct {
	Account      storedAccount
	Certificates []storedCertificate
}

type storedAccount struct {
	Email        string
	PrivateKey   string
	Registration json.RawMessage `json:"Registration,omitempty"`
}

type storedCertificate struct{ Certificate, Key []byte }

// readStorage returns the zero value while Traefik rewrites the file.
func readStorage(path string) resolverStorage {
	text, _ := os.ReadFile(path) // Empty text fails below.
	stored := resolverStorage{}
	if json.Unmarshal(decodeFields(text)[resolverName], &stored) != nil {
		return resolverStorage{}
	}
	return stored
}

// renderOrderFiles returns the text of each file of an order that runs in directory, by name.
func renderOrderFiles(o *order, directory string) map[string][]byte {
	s := o.settings
	resolver := map[string]json.RawMessage{
		"email": encode(s.Email), "caServer": encode(s.DirectoryURL), "keyType": encode(s.KeyType),
		"storage": encode(filepath.Join(directory, storageFile)),
	}
	if s.EAB.KeyID != "" {
		resolver["eab"] = encode(map[string]string{"kid": s.EAB.KeyID, "hmacEncoded": strings.TrimRight(s.EAB.HMACKey, "=")})
	}
	if s.DNS.Provider == "" {
		resolver["httpChallenge"] = encodeObject("entryPoint", encode("unused"))
	} else {
		resolver["dnsChallenge"] = renderDNSChallenge(s.DNS)
	}
	account := storedAccount{Email: s.Email, PrivateKey: s.AccountKey}
	// Traefik replaces the key of an account whose URL has another host. Without a registration, it looks the key up instead.
	if parseHostname(decodeString(decodeFields(o.registration)["uri"])) == parseHostname(s.DirectoryURL) {
		account.Registration = o.registration
	}
	files := map[string][]byte{}
	files[staticFile] = []byte(fmt.Sprintf(staticTemplate, string(encode(filepath.Join(directory, routerFile))), string(encode(resolver))))
	files[routerFile] = []byte(fmt.Sprintf(routerTemplate, string(encode(o.name))))
	files[storageFile] = []byte(encodeObject(resolverName, encode(resolverStorage{Account: account})))
	files[caFile] = []byte(s.CAPEM)
	return files
}

// renderDNSChallenge uses the keys that every Traefik 3 accepts.
func renderDNSChallenge(dns acme.DNS) json.RawMessage {
	challenge := map[string]json.RawMessage{"provider": encode(dns.Provider)}
	if len(dns.Resolvers) > 0 {
		challenge["resolvers"] = encode(dns.Resolvers)
	}
	if dns.PropagationDelay > 0 {
		challenge["delayBeforeCheck"] = encode(fmt.Sprintf("%ds", dns.PropagationDelay))
		challenge["disablePropagationCheck"] = encode(true)
	}
	return encode(challenge)
}

func parseHostname(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}

// buildOrderEnv returns the task's environment without its Nomad token, and with the issuer's own variables.
func buildOrderEnv(s acme.Settings, directory string, inherited []string) []string {
	values := map[string]string{}
	for _, entry := range inherited {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	delete(values, "NOMAD_TOKEN")
	if s.CAPEM != "" {
		values["LEGO_CA_CERTIFICATES"] = filepath.Join(directory, caFile)
	}
	for _, env := range []map[string]string{s.Env, s.WriteOnlyEnv} {
		for name, value := range env {
			values[name] = value
		}
	}
	entries := []string{}
	for name, value := range values {
		entries = append(entries, name+"="+value)
	}
	return entries
}
