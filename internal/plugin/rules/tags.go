package rules

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"sort"
	"strings"
)

// rejectedPrefix replaces a name that tags may not use. Traefik then reports the missing name on its dashboard.
const rejectedPrefix = "ingress_refused_"

var (
	routerKey     = regexp.MustCompile(`^(http|tcp|udp)\.routers\.[^.\[\]@]+\.[a-z]`)
	middlewareKey = regexp.MustCompile(`^(http|tcp)\.middlewares\.[^.\[\]@]+\.[a-z]`)
	// ambiguousKey matches other keys that Traefik could read as a router or a middleware: it accepts brackets for dots,
	// and treats the text after an @ in a name as the provider of everything that the element refers to.
	ambiguousKey = regexp.MustCompile(`^(http|tcp|udp)\.(routers|middlewares)|^(http|tcp|udp)\.[^.]+\.[^.]*@`)
	// indexedField matches an index or a child key below a router option that is read here as a single value.
	indexedField = regexp.MustCompile(`^(rule|rulesyntax|entrypoints|middlewares|priority|tls\.options)[.\[]`)
	// internalName matches a list element that refers to Traefik's API or to the pool's own configuration.
	internalName = regexp.MustCompile(`[^,\s]*@(internal|plugin-ingress)\s*(,|$)`)
)

// A field is one tag of a router.
type field struct {
	// key is the part after the router's name as written, and name is the same in lower case.
	key, name, value string
}

// An App is the parsed tags of one instance, or of all instances of a catalog service.
type App struct {
	Routers     []Router
	Middlewares Middlewares
	// Hidden is true if Traefik must not see the instance.
	Hidden bool
	// Rejections describe the tags that have no effect.
	Rejections []string
	// DefaultRuleError is set if the catalog's default rule could not be evaluated. The affected routers have no Rule.
	DefaultRuleError string

	prefix, provider string
	// otherTags are all tags except those of routers.
	otherTags []string
	// serviceMiddlewares are attached to the app's services, and are built once for each router.
	serviceMiddlewares []string
	regexpCost         int
}

// ParseApp reads the tags of an instance of the catalog service appName. Anyone who can register a service can write tags,
// so it applies the limits, and restricts routers to the entrypoints that tags may use.
func (c Catalog) ParseApp(appName string, tags []string, entryPoints EntryPoints) App {
	app := &App{Middlewares: Middlewares{}, prefix: c.Prefix, provider: c.Provider}
	routers := map[string]*Router{}
	sections := map[string]bool{}
	tagCount := 0
	byteCount := 0
	for _, tag := range tags {
		key, value, ok := c.splitTag(tag)
		if !ok {
			app.otherTags = append(app.otherTags, tag)
			continue
		}
		tagCount++
		// An oversized rule rejects only its router.
		if len(value) <= MaxRuleBytes || !strings.HasSuffix(strings.ToLower(key), ".rule") {
			byteCount += len(tag)
		}
		if tagCount > MaxTags || byteCount > MaxTagBytes || len(key) > MaxKeyBytes {
			return hideApp(fmt.Sprintf("its tags exceed a limit: %d tags, %d bytes in total, or %d bytes in a key", MaxTags,
				MaxTagBytes, MaxKeyBytes))
		}
		if problem := app.addTag(routers, tag, key, value); problem != "" {
			return hideApp("the tag " + c.Prefix + "." + key + " " + problem)
		}
		section, _, _ := strings.Cut(foldCase(key), ".")
		sections[section] = true
	}
	if len(routers) > MaxRouters {
		return hideApp(fmt.Sprintf("it has %d routers, and the limit is %d", len(routers), MaxRouters))
	}
	// Every Consul service that the provider registers has this tag, and so does its sidecar.
	if tagCount == 0 && containsString(tags, "traefik.enable=false") {
		return App{Hidden: true}
	}

	keys := []string{}
	needsDefaultRouter := sections[HTTP] || !sections[TCP] && !sections[UDP]
	for key, r := range routers {
		keys = append(keys, key)
		needsDefaultRouter = needsDefaultRouter && r.Protocol != HTTP
	}
	if needsDefaultRouter {
		keys = append(keys, "")
		routers[""] = &Router{Protocol: HTTP, Name: c.defaultRouterName(appName, tags), Provider: c.Provider}
	}
	sort.Strings(keys)
	for _, key := range keys {
		app.addRouter(routers[key], entryPoints, func() (string, error) { return c.renderDefaultRule(appName, tags) })
	}
	return *app
}

func hideApp(reason string) App {
	return App{Hidden: true, Rejections: []string{"the instance is not served, because " + reason}}
}

// defaultRouterName gives canary instances a separate router, as Traefik does.
func (c Catalog) defaultRouterName(appName string, tags []string) string {
	for _, tag := range tags {
		if key, value, _ := c.splitTag(tag); strings.EqualFold(key, TrimNamespace(c.Provider)+".canary") && isTrue(value) {
			return normalizeName(appName) + "-" + hashStrings(sortedUnion(tags, nil))
		}
	}
	return normalizeName(appName)
}

func hashStrings(values []string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(values, "\n"))))
}

// addTag records one tag. It returns why the instance must be hidden, or "".
func (a *App) addTag(routers map[string]*Router, tag, key, rawValue string) string {
	foldedKey := foldCase(key)
	isRouter := routerKey.MatchString(foldedKey)
	isMiddleware := middlewareKey.MatchString(foldedKey)
	if !isRouter && !isMiddleware && ambiguousKey.MatchString(foldedKey) {
		return "does not have a plain name"
	}
	if strings.HasPrefix(foldedKey, "tls.") {
		a.Rejections = append(a.Rejections, "the tag "+a.prefix+"."+key+" is ignored, because the pool sets the default certificate")
		return ""
	}
	value := a.resolveNomadReferences(foldedKey, a.replaceInternalNames(rawValue))
	parts := strings.SplitN(key, ".", 4)
	if isRouter {
		protocol := foldCase(parts[0])
		id := protocol + "." + foldCase(parts[2])
		if routers[id] == nil {
			routers[id] = &Router{Protocol: protocol, Name: parts[2], Provider: a.provider}
		}
		r := routers[id]
		r.fields = append(r.fields, field{key: parts[3], name: foldCase(parts[3]), value: value})
		if indexedField.MatchString(foldCase(parts[3])) {
			return "must be a single value"
		}
		return ""
	}
	if value == rawValue {
		a.otherTags = append(a.otherTags, tag)
	} else {
		a.otherTags = append(a.otherTags, a.prefix+"."+key+"="+value)
	}
	if isMiddleware {
		a.addMiddlewareOption(MiddlewareKey(foldCase(parts[0]), qualify(parts[2], a.provider)), foldCase(parts[3]), value)
	} else if strings.HasSuffix(foldedKey, ".middlewares") {
		a.serviceMiddlewares = append(a.serviceMiddlewares, qualifyAll(splitList(value), a.provider)...)
	}
	return checkOption(foldedKey, value)
}

func (a *App) addMiddlewareOption(key, option, value string) {
	m := parseMiddlewareOption(option, value, a.provider)
	cost := len(option) + len(value)
	if strings.Contains(option, "regex") {
		cost = estimateRegexpCost(value, MaxCost-a.regexpCost)
		a.regexpCost += cost
		if a.regexpCost > MaxCost {
			cost = MaxCost + 1
		}
	}
	m.Cost = a.Middlewares[key].Cost + cost
	addMiddleware(a.Middlewares, key, m)
}

func (a *App) replaceInternalNames(value string) string {
	if !strings.Contains(value, "@") || !internalName.MatchString(value) {
		return value
	}
	elements := strings.Split(value, ",")
	for index, element := range elements {
		name := strings.TrimSpace(element)
		if name != "noop@internal" && internalName.MatchString(name) {
			a.Rejections = append(a.Rejections, fmt.Sprintf("tags may not refer to %.100s", name))
			elements[index] = rejectedPrefix + strings.ReplaceAll(name, "@", "_")
		}
	}
	return strings.Join(elements, ",")
}
