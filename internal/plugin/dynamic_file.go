package plugin

import (
	"encoding/json"
	"errors"
	"regexp"
	"sort"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A dynamicFile is a version of the pool's dynamic_config, of which the plugin decodes only the two top levels.
type dynamicFile struct {
	text     string
	sections map[string]map[string]json.RawMessage
	// hasDefaultStore matters because Traefik drops the default stores of all providers if two have one.
	hasDefaultStore bool
	// hasCertificates is true if it has a default store or any other certificate.
	hasCertificates bool
	// validationRouters are added to the file.
	validationRouters map[string]json.RawMessage
}

func parseDynamicFile(text string) (*dynamicFile, error) {
	sections := map[string]map[string]json.RawMessage{}
	if text != "" && (json.Unmarshal([]byte(text), &sections) != nil || len(sections) == 0 && !strings.Contains(text, "{")) {
		return nil, errors.New("its Nomad variable does not have the JSON that the provider writes")
	}
	f := &dynamicFile{text: text, sections: sections, hasDefaultStore: len(decodeFields(sections["tls"]["stores"])["default"]) > 0}
	f.hasCertificates = f.hasDefaultStore || len(sections["tls"]["certificates"]) > 0
	return f, nil
}

func (f *dynamicFile) listNames(section, kind string) []string {
	names := []string{}
	for name := range decodeFields(f.sections[section][kind]) {
		names = append(names, name)
	}
	sort.Strings(names)
	return names
}

// referenceKeyPattern matches the keys whose values name other elements, and are therefore not secret.
var referenceKeyPattern = regexp.MustCompile(`^(?i)(service|fallback|middlewares|entryPoints|options|serversTransport|name)$`)

// redact removes the file's values from an error message of Traefik, which goes into the status and the error of an apply.
func (f *dynamicFile) redact(message string) string {
	if message == "" || f.text == "" {
		return message
	}
	var document any
	must(json.Unmarshal([]byte(f.text), &document))
	return protocol.Redact(message, appendValues(nil, document))
}

func appendValues(values []string, value any) []string {
	all := values
	if text, ok := value.(string); ok && strings.TrimSpace(text) != "" {
		// Traefik splits a string at its commas where it expects a list.
		for _, part := range append(strings.Split(text, ","), text) {
			if trimmed := strings.TrimSpace(part); trimmed != "" {
				all = append(all, trimmed)
			}
		}
	}
	if list, ok := value.([]any); ok {
		for _, element := range list {
			all = appendValues(all, element)
		}
	}
	if fields, ok := value.(map[string]any); ok {
		for key, element := range fields {
			if _, isObject := element.(map[string]any); isObject || !referenceKeyPattern.MatchString(key) {
				all = appendValues(all, element)
			}
		}
	}
	return all
}
