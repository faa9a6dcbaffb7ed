package rules

import (
	"encoding/json"
	"fmt"
	"regexp"
	"sort"
	"strings"
)

// A File is a pool's parsed dynamic_config. Its author can change the pool, so its rules have no limits.
type File struct {
	Routers     []Router
	Middlewares Middlewares
	// ClientAuth has an entry for each of the file's TLS options, by qualified name.
	ClientAuth map[string]ClientAuth

	text string
}

// ClientAuth is the client authentication of one set of TLS options.
type ClientAuth struct {
	Type    string
	CAFiles []string
}

// RequiresCertificate reports whether a handshake without a client certificate fails.
func (a ClientAuth) RequiresCertificate() bool {
	return strings.HasPrefix(a.Type, "Require") || (a.Type == "" && len(a.CAFiles) > 0)
}

// ParseFile reads a dynamic_config in its stored form, which is a JSON object or "". It ignores values of an unexpected type,
// which Traefik reports.
func ParseFile(text string, entryPoints EntryPoints) (File, error) {
	file := File{Middlewares: Middlewares{}, ClientAuth: map[string]ClientAuth{}, text: text}
	root, err := decodeObject(text)
	if err != nil {
		return File{}, err
	}
	for _, protocol := range []string{HTTP, TCP} {
		routers := getObject(getObject(root, protocol), "routers")
		for _, name := range sortedKeys(routers) {
			file.Routers = append(file.Routers, parseFileRouter(protocol, name, asObject(routers[name]), entryPoints))
		}
		for name, definition := range getObject(getObject(root, protocol), "middlewares") {
			addFileMiddleware(file.Middlewares, MiddlewareKey(protocol, qualify(name, FileProvider)), asObject(definition))
		}
	}
	for name, options := range getObject(getObject(root, "tls"), "options") {
		clientAuth := getObject(asObject(options), "clientAuth")
		file.ClientAuth[qualifyTLSOptions(name, FileProvider)] = ClientAuth{
			Type: getString(clientAuth, "clientAuthType"), CAFiles: getList(clientAuth, "caFiles"),
		}
	}
	return file, nil
}

func parseFileRouter(protocol, name string, definition map[string]any, entryPoints EntryPoints) Router {
	tls := getObject(definition, "tls")
	r := Router{
		Protocol: protocol, Name: name, Provider: FileProvider,
		Rule: getString(definition, "rule"), Syntax: getString(definition, "ruleSyntax"),
		EntryPoints: getList(definition, "entryPoints"),
		Middlewares: qualifyAll(getList(definition, "middlewares"), FileProvider),
		TLSOptions:  qualifyTLSOptions(getString(tls, "options"), FileProvider),
		HasTLS:      getValue(definition, "tls") != nil && !strings.EqualFold(getString(definition, "tls"), "false"),
		Passthrough: isTrue(getString(tls, "passthrough")),
		Priority:    parsePriority(getString(definition, "priority")),
	}
	if len(r.EntryPoints) == 0 {
		r.EntryPoints = entryPoints.ListDefaults()
	}
	if r.Syntax == "" {
		r.Syntax = entryPoints.RuleSyntax
	}
	if calls, _, err := ScanRule(r.Rule); err == nil {
		r.calls = calls
	}
	return r
}

func addFileMiddleware(middlewares Middlewares, key string, definition map[string]any) {
	for _, middlewareType := range sortedKeys(definition) {
		addMiddleware(middlewares, key, parseMiddlewareOption(middlewareType, "", FileProvider))
		options := asObject(definition[middlewareType])
		for _, option := range sortedKeys(options) {
			path := middlewareType + "." + option
			value := getString(options, option)
			if _, isList := options[option].([]any); isList {
				value = strings.Join(getList(options, option), ",")
			}
			addMiddleware(middlewares, key, parseMiddlewareOption(path, value, FileProvider))
			for _, child := range sortedKeys(asObject(options[option])) {
				addMiddleware(middlewares, key, parseMiddlewareOption(path+"."+child, "", FileProvider))
			}
		}
	}
}

// RenderFile returns the configuration that Traefik's file provider gets, as JSON. It adjusts the file's routers, adds
// extraRouters, and defines the middleware [TLSCheckName] for each set of TLS options, the default included.
func (p Policy) RenderFile(file File, extraRouters map[string]json.RawMessage) ([]byte, error) {
	root, err := decodeObject(file.text)
	if err != nil {
		return nil, err
	}
	middlewares := ensureObject(ensureObject(root, HTTP), "middlewares")
	for name, auth := range file.ClientAuth {
		middlewares[localTLSCheckName(name)] = auth.renderMiddleware(false)
	}
	// A router with the default options may also serve the HTTP port.
	middlewares[localTLSCheckName(DefaultTLSOptions)] = file.ClientAuth[DefaultTLSOptions].renderMiddleware(true)
	for _, r := range file.Routers {
		routers := ensureObject(ensureObject(root, r.Protocol), "routers")
		definition, isObject := routers[r.Name].(map[string]any)
		if !isObject || getValue(definition, "parentRefs") != nil { // A child router has neither entrypoints nor TLS.
			continue
		}
		a := p.adjust(r, Expand(r.Protocol, r.Middlewares, file.Middlewares, p.Middlewares))
		for _, adjusted := range a.routers {
			routers[adjusted.Name] = renderFileRouter(definition, r, adjusted)
		}
		if a.aliasFilter != "" {
			middlewares[a.aliasFilter] = a.trustedHeaders.RenderAliasFilter()
		}
	}
	for name, definition := range extraRouters {
		ensureObject(ensureObject(root, HTTP), "routers")[name] = definition
	}
	text, err := json.Marshal(root)
	return []byte(escapeForFileProvider(string(text))), err
}

// yamlUnsafe matches the characters that JSON leaves unescaped and that YAML rejects or folds.
var yamlUnsafe = regexp.MustCompile(`[\x7f-\x{ffff}]`)

// escapeForFileProvider makes JSON survive the file provider, which runs it as a Go template and then parses it as YAML.
// In compact JSON, "{{" occurs only inside a string.
func escapeForFileProvider(text string) string {
	escaped := yamlUnsafe.ReplaceAllStringFunc(text, func(character string) string { return fmt.Sprintf(`\u%04x`, []rune(character)[0]) })
	return strings.ReplaceAll(escaped, "{{", `\u007b\u007b`)
}

func renderFileRouter(definition map[string]any, original, adjusted Router) map[string]any {
	rendered := map[string]any{}
	for key, value := range definition {
		rendered[key] = value
	}
	if adjusted.Rule != original.Rule {
		setValue(rendered, "rule", adjusted.Rule)
	}
	if adjusted.Priority != 0 {
		setValue(rendered, "priority", adjusted.Priority)
	}
	if len(adjusted.EntryPoints) != len(original.EntryPoints) {
		setValue(rendered, "entryPoints", adjusted.EntryPoints)
	}
	if len(adjusted.Middlewares) != len(original.Middlewares) {
		setValue(rendered, "middlewares", adjusted.Middlewares)
	}
	return rendered
}

// renderMiddleware returns the definition of the middleware that enforces a. If allowPlaintext is true, it skips requests without TLS.
func (a ClientAuth) renderMiddleware(allowPlaintext bool) json.RawMessage {
	options := map[string]any{"allowPlaintext": allowPlaintext}
	if a.Type != "" {
		options["clientAuthType"] = a.Type
	}
	if len(a.CAFiles) > 0 {
		options["caFiles"] = a.CAFiles
	}
	return renderPluginMiddleware("clientCertificate", options)
}

// RenderAliasFilter returns the definition of the middleware that removes the aliases of the headers in s.
func (s HeaderSet) RenderAliasFilter() json.RawMessage {
	options := map[string]any{}
	if len(s.Names) > 0 {
		options["names"] = s.Names
	}
	if len(s.Patterns) > 0 {
		options["patterns"] = s.Patterns
	}
	return renderPluginMiddleware("headerAliases", options)
}

// renderPluginMiddleware takes a map, because under Yaegi a struct with methods that is passed as any encodes as {}.
func renderPluginMiddleware(feature string, options map[string]any) json.RawMessage {
	text, _ := json.Marshal(options) // The options hold only strings and booleans.
	return json.RawMessage(fmt.Sprintf(`{"plugin":{%q:{%q:%s}}}`, MiddlewarePlugin, feature, string(text)))
}

func decodeObject(text string) (map[string]any, error) {
	root := map[string]any{}
	if text == "" {
		return root, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return asObject(value), nil
}

// findKey returns the key of object that equals key in any letter case, as Traefik matches keys, or else key itself.
func findKey(object map[string]any, key string) string {
	if _, ok := object[key]; ok {
		return key
	}
	for candidate := range object {
		if strings.EqualFold(candidate, key) {
			return candidate
		}
	}
	return key
}

func getValue(object map[string]any, key string) any { return object[findKey(object, key)] }

func setValue(object map[string]any, key string, value any) { object[findKey(object, key)] = value }

func asObject(value any) map[string]any {
	if object, ok := value.(map[string]any); ok {
		return object
	}
	return map[string]any{}
}

func getObject(object map[string]any, key string) map[string]any {
	return asObject(getValue(object, key))
}

func ensureObject(object map[string]any, key string) map[string]any {
	child := getObject(object, key)
	setValue(object, key, child)
	return child
}

func getString(object map[string]any, key string) string {
	if value := getValue(object, key); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// getList reads a list, which Traefik also accepts as a comma-separated string.
func getList(object map[string]any, key string) []string {
	list, isList := getValue(object, key).([]any)
	if !isList {
		return splitList(getString(object, key))
	}
	elements := []string{}
	for _, element := range list {
		elements = append(elements, fmt.Sprint(element))
	}
	return elements
}

func sortedKeys(object map[string]any) []string {
	keys := []string{}
	for key := range object {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	return keys
}
