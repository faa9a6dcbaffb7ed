package dynamicconfig

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
)

// maxInputBytes limits the input of [Parse]. It exceeds [MaxBytes], which excludes comments and indentation.
const maxInputBytes = 1_000_000

// Parse parses and validates a configuration in YAML, JSON or TOML.
func Parse(text string) (Config, error) {
	if len(text) > maxInputBytes {
		return Config{}, newSizeError(len(text))
	}
	document, err := decodeDocument(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil || document == nil {
		return Config{}, err
	}
	topLevel, isTable := toTable(document)
	if !isTable {
		return Config{}, errors.New(`it has no keys, such as http. ` +
			`Provide the configuration itself and not its path, as in file("dynamic.yml")`)
	}
	c := Config{table{}}
	if err := c.addSections(topLevel); err != nil {
		return Config{}, err
	}
	if size := len(c.JSON()); size > MaxBytes {
		return Config{}, newSizeError(size)
	}
	return c, checkTLS(c.root.getTable("tls"))
}

func newSizeError(size int) error {
	return fmt.Errorf("it has %d kB, and a Nomad variable holds %d kB of JSON. Move certificates to ingress_certificate, and routers "+
		"to ingress_service", (size+999)/1000, MaxBytes/1000)
}

var (
	// tomlStartPattern matches text whose first statement is a TOML table header or assignment. YAML starts with
	// "key:".
	tomlStartPattern = regexp.MustCompile(`^(?:\s|#.*\n)*(?:\[\[?[ \t]*["']?[A-Za-z]|[\w"'. \t-]+=)`)
	// quotedValuePattern matches input values quoted in a decoder's error. Keys are double-quoted, and do not match.
	quotedValuePattern = regexp.MustCompile("(?s) ?(?:'[\\w-]+'|`.*`|(?:invalid map key|strconv\\.).*)")
)

// syntaxHint lists common causes of syntax errors, since an error must not quote the input line.
const syntaxHint = ". Look for a value that needs quotes, a tab in YAML's indentation, a comment in JSON, and characters copied from a " +
	"web page: a no-break space, or a Markdown code fence"

func decodeDocument(text string) (document any, err error) {
	if tomlStartPattern.MatchString(text) {
		if err = toml.Unmarshal([]byte(text), &document); err == nil {
			return document, nil
		}
		cause := quotedValuePattern.ReplaceAllString(strings.TrimPrefix(err.Error(), "toml: "), "")
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decodeErr.Position()
			cause = fmt.Sprintf("line %d: %s", line, cause)
		}
		return nil, errors.New("it starts as TOML, and is not valid: " + cause + syntaxHint)
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var next any
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return document, nil
		case err != nil:
			cause := quotedValuePattern.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "")
			return nil, errors.New("it is not valid YAML or JSON: " + strings.Join(strings.Fields(cause), " ") + syntaxHint)
		case next != nil && document != nil:
			return nil, errors.New("it has a second YAML document, which Traefik would ignore. Merge the two, " +
				"and remove the --- between them")
		case next != nil:
			document = next
		}
	}
}

// toTable converts a decoded map to a table. It formats keys as strings, since YAML also allows numeric keys.
func toTable(value any) (table, bool) {
	switch value := value.(type) {
	case map[string]any:
		return value, true
	case map[any]any:
		t := table{}
		for key, element := range value {
			t[fmt.Sprint(key)] = element
		}
		return t, true
	}
	return nil, false
}

// sections lists the valid keys of the first two levels. Traefik ignores an unknown key at the first level, and an
// unknown key with an empty value at the second.
var sections = map[string][]string{
	"http": {"middlewares", "routers", "serversTransports", "services"},
	"tcp":  {"middlewares", "routers", "serversTransports", "services"},
	"tls":  {"certificates", "options", "stores"},
	"udp":  {"routers", "services"},
}

// extensionPrefix identifies top-level keys that exist only to define YAML anchors, as in a Compose file.
const extensionPrefix = "x-"

// reservedPrefix is the prefix of the names that the pool adds to the configuration.
const reservedPrefix = "ingress_"

// addSections validates the sections of topLevel and adds them to c. It omits empty sections, which Traefik would
// reject.
func (c Config) addSections(topLevel table) error {
	maps.DeleteFunc(topLevel, func(key string, _ any) bool { return strings.HasPrefix(strings.ToLower(key), extensionPrefix) })
	topLevel, err := canonicalizeKeys(topLevel, "", slices.Sorted(maps.Keys(sections)))
	if err != nil {
		return err
	}
	for _, name := range topLevel.sortedKeys() {
		subsections, isTable := toTable(topLevel[name])
		if !isTable && topLevel[name] != nil {
			return fmt.Errorf("%s must have keys below it: %s", name, strings.Join(sections[name], ", "))
		}
		if subsections, err = canonicalizeKeys(subsections, name+".", sections[name]); err != nil {
			return err
		}
		section := table{}
		for _, kind := range subsections.sortedKeys() {
			if isEmpty(subsections[kind]) {
				continue
			}
			if section[kind], err = normalizeNamedObjects(subsections[kind], name+"."+kind); err != nil {
				return err
			}
			c.root[name] = section
		}
	}
	return nil
}

func isEmpty(value any) bool {
	t, isTable := toTable(value)
	list, isList := value.([]any)
	return value == nil || isTable && len(t) == 0 || isList && len(list) == 0
}

// canonicalizeKeys returns t with each key replaced by its case-insensitive match in knownKeys. It rejects unknown and
// duplicate keys.
func canonicalizeKeys(t table, pathPrefix string, knownKeys []string) (table, error) {
	canonical := table{}
	for _, key := range t.sortedKeys() {
		i := slices.IndexFunc(knownKeys, func(k string) bool { return strings.EqualFold(k, key) })
		if i < 0 {
			return nil, fmt.Errorf("there is no key %.60q in Traefik's dynamic configuration, which at that level has %s. Check the "+
				"spelling and the indentation", pathPrefix+key, strings.Join(knownKeys, ", "))
		}
		if _, isDuplicate := canonical[knownKeys[i]]; isDuplicate {
			return nil, newDuplicateKeyError(pathPrefix + knownKeys[i])
		}
		canonical[knownKeys[i]] = t[key]
	}
	return canonical, nil
}

func newDuplicateKeyError(path string) error {
	return fmt.Errorf("it has %s twice, in different letter case, and Traefik treats them as one key. Merge the two", path)
}

// normalizeNamedObjects normalizes a map of routers, middlewares or similar objects. Unlike other keys, their names are
// case-sensitive.
func normalizeNamedObjects(value any, path string) (any, error) {
	if path == "tls.certificates" {
		return normalizeValue(value, path)
	}
	objects, isTable := toTable(value)
	if !isTable {
		return nil, fmt.Errorf("%s must have a key for each name, and not be a list or a single value", path)
	}
	normalized := table{}
	for _, name := range objects.sortedKeys() {
		var err error
		switch {
		case strings.Contains(name, "@"):
			return nil, fmt.Errorf("the name %q in %s has an @. Remove it here, and add %s only where a service or a tag references it",
				name, path, Provider)
		case strings.HasPrefix(name, reservedPrefix):
			return nil, fmt.Errorf("the name %q in %s starts with %s, which is reserved for the pool. Choose another name",
				name, path, reservedPrefix)
		}
		if normalized[name], err = normalizeValue(objects[name], path+"."+name); err != nil {
			return nil, err
		}
	}
	return normalized, nil
}

// normalizeValue converts value to JSON-compatible types. path is its location, for error messages.
func normalizeValue(value any, path string) (_ any, err error) {
	if t, isTable := toTable(value); isTable {
		normalized := table{}
		for _, key := range t.sortedKeys() {
			if normalized.get(key) != nil {
				return nil, newDuplicateKeyError(path + "." + key)
			}
			if normalized[key], err = normalizeValue(t[key], path+"."+key); err != nil {
				return nil, err
			}
		}
		return normalized, nil
	}
	switch value := value.(type) {
	case nil:
		return nil, fmt.Errorf(`%s has no value, so Traefik would ignore it. Check the indentation below it, or give it {} or ""`, path)
	case []any:
		normalized := make([]any, len(value))
		for i, element := range value {
			if normalized[i], err = normalizeValue(element, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return nil, err
			}
		}
		return normalized, nil
	case string:
		return strings.ToValidUTF8(value, "\ufffd"), nil
	case bool, int, int64, uint64:
		return value, nil
	case float64:
		if !math.IsInf(value, 0) && !math.IsNaN(value) {
			return value, nil
		}
	}
	return nil, fmt.Errorf("%s parses as a date or another type that Traefik does not support. Put it in quotes", path)
}
