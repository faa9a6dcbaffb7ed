package traefik

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

const (
	entryPointsKey = "entryPoints"
	coreKey        = "core"
)

// A PoolStatic is a pool's static_config. The zero value is none.
type PoolStatic struct {
	// Patch is the whole configuration, and may have secrets. The other fields are the parts that routes depend on.
	Patch patch.Patch `json:"patch,omitempty"`
	// EntryPoints are sorted by name.
	EntryPoints []DeclaredEntryPoint `json:"entrypoints,omitempty"`
	// RuleSyntax is "v2" if that is the default of external routers, and otherwise empty.
	RuleSyntax string `json:"rule_syntax,omitempty"`
}

// A DeclaredEntryPoint is an entrypoint of a pool's static_config.
type DeclaredEntryPoint struct {
	Name      string `json:"name"`
	Port      int    `json:"port"`
	IsUDP     bool   `json:"udp,omitempty"`
	IsDefault bool   `json:"default,omitempty"`
	HasHTTP3  bool   `json:"http3,omitempty"`
	// Middlewares are qualified with their provider.
	Middlewares []string `json:"middlewares,omitempty"`
	// TLSOptions is empty unless the entrypoint has http.tls. It is then [rules.DefaultTLSOptions] or a qualified name.
	TLSOptions string `json:"tls_options,omitempty"`
	// RedirectTo is an entrypoint's name or ":<port>", and is empty if there is no redirection. RedirectPriority is 0 if unset.
	RedirectTo       string `json:"redirect_to,omitempty"`
	RedirectPriority int64  `json:"redirect_priority,omitempty"`
	AllowsACMEBypass bool   `json:"allow_acme_bypass,omitempty"`
}

// FindEntryPoint returns the entrypoint that listens on port, or the zero value.
func (s PoolStatic) FindEntryPoint(port int, isUDP bool) DeclaredEntryPoint {
	return s.findEntryPoint(func(e DeclaredEntryPoint) bool { return e.Port == port && e.IsUDP == isUDP })
}

func (s PoolStatic) findEntryPoint(match func(DeclaredEntryPoint) bool) DeclaredEntryPoint {
	if index := slices.IndexFunc(s.EntryPoints, match); index >= 0 {
		return s.EntryPoints[index]
	}
	return DeclaredEntryPoint{}
}

// ParsePoolStatic parses a pool's static_config, in YAML or JSON. Its errors quote keys, and no values.
func ParsePoolStatic(text string) (PoolStatic, error) {
	p, err := patch.FromYAML(text)
	if err = cmp.Or(err, checkManagedKeys(p, entryPointsKey, coreKey)); err != nil || p == "" {
		return PoolStatic{}, err
	}
	var settings struct {
		EntryPoints map[string]json.RawMessage
		Core        struct{ DefaultRuleSyntax string }
	}
	if err := decodeSettings([]byte(p), &settings); err != nil {
		return PoolStatic{}, err
	}
	static := PoolStatic{Patch: p}
	switch syntax := settings.Core.DefaultRuleSyntax; syntax {
	case "", "v3":
	case "v2":
		static.RuleSyntax = syntax
	default:
		return PoolStatic{}, errors.New(`core.defaultRuleSyntax must be "v2" or "v3"`)
	}
	for _, name := range slices.Sorted(maps.Keys(settings.EntryPoints)) {
		e, err := parseEntryPoint(name, settings.EntryPoints[name])
		if err != nil {
			return PoolStatic{}, fmt.Errorf("in entryPoints.%s, %w", name, err)
		}
		static.EntryPoints = append(static.EntryPoints, e)
	}
	return static, nil
}

// decodeSettings ignores the case of keys, as Traefik does. It replaces the decoder's error, which may quote a value.
func decodeSettings[T any](text []byte, target *T) error {
	err := json.Unmarshal(text, target)
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && typeErr.Field != "" {
		return fmt.Errorf("%s has a value of the wrong type", strings.ToLower(typeErr.Field))
	} else if err != nil {
		return errors.New("a setting has a value of the wrong type")
	}
	return nil
}

// entryPointSettings is the part of Traefik's entrypoint that the provider reads.
type entryPointSettings struct {
	Address         string
	AsDefault       optionalSection
	HTTP3           optionalSection
	AllowACMEByPass optionalSection
	HTTP            struct {
		Middlewares  stringList
		TLS          optionalSection
		Redirections *struct {
			EntryPoint struct {
				To       string
				Priority json.Number
			}
		}
	}
}

// An optionalSection is enabled by an object, or by a boolean, which may be a string.
type optionalSection struct {
	isEnabled bool
	Options   string
}

func (s *optionalSection) UnmarshalJSON(text []byte) (err error) {
	switch {
	case text[0] == '{':
		type fields optionalSection
		s.isEnabled = true
		return json.Unmarshal(text, (*fields)(s))
	case string(text) != "null":
		s.isEnabled, err = strconv.ParseBool(strings.Trim(string(text), `"`))
	}
	return err
}

// A stringList is a list, or a comma-separated string.
type stringList []string

func (l *stringList) UnmarshalJSON(text []byte) error {
	var joined string
	if json.Unmarshal(text, &joined) != nil {
		return json.Unmarshal(text, (*[]string)(l))
	}
	if joined != "" {
		*l = mapStrings(strings.Split(joined, ","), strings.TrimSpace)
	}
	return nil
}

var (
	addressPattern         = regexp.MustCompile(`^(?:0\.0\.0\.0|\[::\])?:(\d{1,5})(?i:/(tcp|udp))?$`)
	middlewarePattern      = regexp.MustCompile(`^[^@\s,]+@(file|consulcatalog|nomad(-[a-zA-Z0-9-]+)?)$`)
	namedTLSOptionsPattern = regexp.MustCompile(`^[^@\s,]+@file$`)
)

func parseEntryPoint(name string, text json.RawMessage) (DeclaredEntryPoint, error) {
	var settings entryPointSettings
	if err := decodeSettings(text, &settings); err != nil {
		return DeclaredEntryPoint{}, err
	}
	e := DeclaredEntryPoint{Name: name, IsDefault: settings.AsDefault.isEnabled, HasHTTP3: settings.HTTP3.isEnabled}
	e.AllowsACMEBypass = settings.AllowACMEByPass.isEnabled
	if match := addressPattern.FindStringSubmatch(settings.Address); match != nil {
		e.Port, _ = strconv.Atoi(match[1]) // The pattern admits only digits.
		e.IsUDP = strings.EqualFold(match[2], "udp")
	}
	if e.Port < 1 || e.Port > 65535 {
		return e, errors.New(`address must be a port with no host, such as ":443" or ":53/udp". The pool's host_network and ` +
			`bind_address select the IP address`)
	}
	for _, middleware := range settings.HTTP.Middlewares {
		if !middlewarePattern.MatchString(middleware) {
			return e, errors.New("each of http.middlewares must end in @file, @consulcatalog, @nomad or @nomad-<namespace>")
		}
		e.Middlewares = append(e.Middlewares, middleware)
	}
	if settings.HTTP.TLS.isEnabled {
		e.TLSOptions = cmp.Or(settings.HTTP.TLS.Options, rules.DefaultTLSOptions)
		if e.TLSOptions != rules.DefaultTLSOptions && !namedTLSOptionsPattern.MatchString(e.TLSOptions) {
			return e, errors.New("http.tls.options must be default, or end in @file")
		}
	}
	if redirections := settings.HTTP.Redirections; redirections != nil {
		var err error
		e.RedirectPriority, err = cmp.Or(redirections.EntryPoint.Priority, "0").Int64()
		if e.RedirectTo = redirections.EntryPoint.To; e.RedirectTo == "" || err != nil {
			return e, errors.New("http.redirections.entryPoint must have to, and its priority must be an integer")
		}
	}
	if e.IsUDP && (e.HasHTTP3 || e.Middlewares != nil || e.TLSOptions != "" || e.RedirectTo != "") {
		return e, errors.New("Traefik ignores http and http3 on a UDP address. Remove them, or remove /udp") //nolint:staticcheck // A name.
	}
	return e, nil
}
