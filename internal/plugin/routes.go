package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// A routesVersion is one version of the pool's variable. Versions that differ only in the provider's state share routes.
type routesVersion struct {
	routes *routeSet
	saved  protocol.SavedVariable
	// isRestored is true if an earlier run has saved it. That run has already waited for its destinations.
	isRestored bool
}

// A routeSet is one generation of routes, parsed and validated. It is immutable.
type routeSet struct {
	spec protocol.Routes
	// traefik is spec.Traefik, with the absolute path of each htpasswd file.
	traefik configuration
	// backendTexts identifies each of spec.Backends, with its transport.
	backendTexts  []string
	shares        map[string]protocol.Share
	upstreamPorts map[int]bool
	usesMesh      bool
}

var noRoutes = &routeSet{traefik: newConfiguration(), shares: map[string]protocol.Share{}, upstreamPorts: map[int]bool{}}

// getRoutes returns noRoutes if version is nil.
func getRoutes(version *routesVersion) *routeSet {
	if version == nil {
		return noRoutes
	}
	return version.routes
}

// formatShareKey returns the key of a share's destination, which is equal for shares that have the same instances.
func formatShareKey(s protocol.Share) string {
	name := url.PathEscape(s.Name)
	if s.Namespace != "" || s.Port != 0 {
		name += ";" + s.Namespace + ";" + strconv.Itoa(s.Port) // PathEscape escapes a semicolon.
	}
	return s.Discovery + "/" + name + "/" + s.Tag
}

func parseVariableText(text string, s *settings) (*routeSet, error) {
	compressed, _, hasSeparator := strings.Cut(text, protocol.Separator)
	if !hasSeparator {
		return nil, errors.New("its text is truncated")
	}
	data, err := protocol.Decompress(compressed)
	if err != nil {
		return nil, err
	}
	return parseRoutes(data, s)
}

// parseRoutes also rejects whatever would let the variable's writer read a file of the task or run another plugin.
func parseRoutes(data []byte, s *settings) (*routeSet, error) {
	spec := protocol.Routes{}
	if err := decodeStrictly(data, &spec); err != nil {
		return nil, err
	}
	c := configuration{}
	if err := decodeStrictly(spec.Traefik, &c); err != nil {
		return nil, fmt.Errorf("in the field traefik: %w", err)
	}
	if len(c.TLS.Certificates)+len(c.TLS.Stores) > 0 {
		return nil, errors.New("routes may not have certificates or TLS stores")
	}
	// A dynamic_config can read any file, so it must not come from a variable that the writer of routes controls.
	if path := spec.DynamicConfig.Path; path != "" && path != s.config.DynamicConfig {
		return nil, fmt.Errorf("the dynamic_config must be in the variable %s", s.config.DynamicConfig)
	}
	if err := checkAPIReferences(c.HTTP); err != nil {
		return nil, err
	}
	for name := range spec.UsersFiles {
		if !usersFilePattern.MatchString(name) {
			return nil, fmt.Errorf("invalid name %q in usersFiles", name)
		}
	}
	for _, part := range []section{c.HTTP, c.TCP} {
		if err := sanitizeSection(part, spec.UsersFiles, s.localDirectory); err != nil {
			return nil, err
		}
	}
	routes := &routeSet{spec: spec, traefik: c, shares: map[string]protocol.Share{}, upstreamPorts: map[int]bool{}}
	for _, backend := range spec.Backends {
		if err := routes.addBackend(backend); err != nil {
			return nil, fmt.Errorf("backend %s: %w", backend.Service, err)
		}
	}
	return routes, nil
}

func (r *routeSet) addBackend(b protocol.Backend) error {
	if !isTCP(b) && b.Scheme != protocol.UDP && b.Scheme != "http" && b.Scheme != "https" && b.Scheme != "h2c" {
		return fmt.Errorf("unknown scheme %q", b.Scheme)
	}
	for _, share := range b.Shares {
		if share.Discovery != protocol.Mesh && share.Discovery != protocol.Consul && share.Discovery != protocol.Nomad {
			return fmt.Errorf("unknown discovery %q", share.Discovery)
		}
		if err := checkShare(share); err != nil {
			return err
		}
		r.shares[formatShareKey(share)] = share
		r.usesMesh = r.usesMesh || share.Discovery == protocol.Mesh
	}
	if b.UpstreamPort != 0 {
		r.upstreamPorts[b.UpstreamPort] = true
	}
	text := string(encode(b))
	if len(b.LoadBalancer) > 0 {
		fields := map[string]json.RawMessage{}
		if err := json.Unmarshal(b.LoadBalancer, &fields); err != nil {
			return err
		}
		text += string(r.traefik.HTTP.Transports[decodeString(fields["serversTransport"])])
	}
	r.backendTexts = append(r.backendTexts, text)
	return nil
}

// mayNameAPI matches every JSON text that has "api@", also with escape sequences. It avoids decoding most routers.
var mayNameAPI = regexp.MustCompile(`api@|\\u00[467]`)

// checkAPIReferences rejects routes that expose Traefik's API, except on the dashboard's port.
func checkAPIReferences(http section) error {
	for name, text := range http.Services {
		if kind, _ := decodeOnlyField(text); kind != "loadBalancer" { // Every other kind refers to services.
			return fmt.Errorf("service %s must be a loadBalancer", name)
		}
	}
	for name, text := range http.Routers {
		if !mayNameAPI.Match(text) {
			continue
		}
		decoded := struct {
			Service     string
			EntryPoints []string
		}{}
		err := json.Unmarshal(text, &decoded)
		if err != nil || decoded.Service == "api@internal" && strings.Join(decoded.EntryPoints, ",") != protocol.DashboardEntryPoint {
			return fmt.Errorf("router %s may expose Traefik's API only on the dashboard's port", name)
		}
	}
	return nil
}

var (
	usersFilePattern = regexp.MustCompile(`^[0-9a-f]{1,64}\.htpasswd$`)
	// inertTypePattern matches the types of middleware that package traefik renders and that read no file.
	inertTypePattern = regexp.MustCompile(`^(ipAllowList|headers|stripPrefix|redirectScheme|redirectRegex|replacePathRegex|retry)$`)
)

// hasClientIdentity reports whether a serversTransport presents a key, which it could read from a file of the task. It
// decodes with Traefik's rules for case and duplicate keys.
func hasClientIdentity(text json.RawMessage) bool {
	type identity struct{ Certificates, Spiffe json.RawMessage }
	direct := identity{}
	nested := struct{ TLS identity }{}
	return json.Unmarshal(text, &direct) != nil || json.Unmarshal(text, &nested) != nil ||
		len(direct.Certificates)+len(direct.Spiffe)+len(nested.TLS.Certificates)+len(nested.TLS.Spiffe) > 0
}

func sanitizeSection(s section, usersFiles map[string]string, directory string) error {
	for name, text := range s.Middlewares {
		sanitized, err := sanitizeMiddleware(text, usersFiles, directory)
		if err != nil {
			return fmt.Errorf("middleware %s: %w", name, err)
		}
		s.Middlewares[name] = sanitized
	}
	for name, text := range s.Transports {
		if hasClientIdentity(text) {
			return fmt.Errorf("serversTransport %s may not have a client certificate", name)
		}
	}
	return nil
}

// sanitizeMiddleware encodes a middleware again from its validated fields. Traefik's decoder ignores the case of keys and
// merges duplicates, so the original text could have another meaning there.
func sanitizeMiddleware(text json.RawMessage, usersFiles map[string]string, directory string) (json.RawMessage, error) {
	kind, value := decodeOnlyField(text)
	if inertTypePattern.MatchString(kind) {
		return encodeObject(kind, value), nil
	}
	key, argument := decodeOnlyField(value)
	if kind == "basicAuth" {
		// Traefik's errors quote lines of the file. Its working directory depends on the driver.
		if _, exists := usersFiles[decodeString(argument)]; key != "usersFile" || !exists {
			return nil, errors.New("basicAuth must have only a usersFile, which is one of usersFiles")
		}
		return encodeObject(kind, encodeObject(key, encode(filepath.Join(directory, decodeString(argument))))), nil
	}
	feature, options := decodeOnlyField(argument)
	if kind == "plugin" && key == rules.MiddlewarePlugin && (feature == "rateLimit" || feature == "headerAliases") {
		return encodeObject(kind, encodeObject(key, encodeObject(feature, options))), nil
	}
	return nil, errors.New("it must have exactly one of the types that the provider renders")
}

// decodeOnlyField returns "" as the name unless text is an object with exactly one field.
func decodeOnlyField(text json.RawMessage) (string, json.RawMessage) {
	fields := decodeFields(text)
	for name, value := range fields {
		if len(fields) == 1 {
			return name, value
		}
	}
	return "", nil
}
