// Package dynamicconfig parses a pool's dynamic_config, which is Traefik dynamic configuration. It does no I/O.
//
// Traefik validates the semantics. This package rejects only what Traefik would silently ignore. The text may contain
// secrets, so errors include keys and line numbers but never values.
package dynamicconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// MaxBytes limits the JSON size of a configuration. A Nomad variable holds 64 kB.
const MaxBytes = 64_000

// A Config is a normalized configuration, independent of the input's format, layout and comments. The zero value is
// empty.
type Config struct{ root table }

// A table is a JSON object. Its values are tables, lists, strings, numbers and booleans.
type table map[string]any

// get returns the value of key, matched case-insensitively as in Traefik.
func (t table) get(key string) any {
	key, _ = patch.FindKey(t, key)
	return t[key]
}

func (t table) getTable(keys ...string) table {
	for _, key := range keys {
		t, _ = t.get(key).(table)
	}
	return t
}

func (t table) getString(key string) string {
	if value := t.get(key); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// getStrings returns the list at key. Like Traefik, it also accepts a comma-separated string.
func (t table) getStrings(key string) (values []string) {
	switch value := t.get(key).(type) {
	case []any:
		for _, element := range value {
			values = append(values, fmt.Sprint(element))
		}
	case string:
		for element := range strings.SplitSeq(value, ",") {
			values = append(values, strings.TrimSpace(element))
		}
	}
	return values
}

func (t table) sortedKeys() []string { return slices.Sorted(maps.Keys(t)) }

// JSON returns the stored form of c, or "" if c is empty. The result round-trips through [Parse].
func (c Config) JSON() string {
	if len(c.root) == 0 {
		return ""
	}
	return traefik.EncodeForYAML(c.root)
}

// Provider is the suffix with which other Traefik providers reference an object of this configuration.
const Provider = "@file"

// Middlewares returns the qualified names of the HTTP middlewares.
func (c Config) Middlewares() (names []string) {
	for _, name := range c.root.getTable("http", "middlewares").sortedKeys() {
		names = append(names, name+Provider)
	}
	return names
}

// HasDefaultStore reports whether c defines the default TLS store, which sets the default certificate.
func (c Config) HasDefaultStore() bool { return c.root.getTable("tls", "stores")["default"] != nil }

// HasTLSOptions reports whether the configuration defines the TLS options with the given qualified name.
func (c Config) HasTLSOptions(name string) bool {
	return c.root.getTable("tls", "options")[strings.TrimSuffix(name, Provider)] != nil
}
