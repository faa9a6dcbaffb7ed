package plugin

import (
	"encoding/json"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

const (
	validationPollInterval = 20 * time.Millisecond
	// logErrorTimeout is how long Traefik gets to load a file after an error in its log, which may be about an earlier file.
	logErrorTimeout = 500 * time.Millisecond
)

// externalReferencePattern matches an error about an element that exists only with an app or a service. The file is then valid.
var externalReferencePattern = regexp.MustCompile(`@(consulcatalog|nomad(-[a-zA-Z0-9-]+)?|plugin-[a-z]+)"? does not exist`)

// validationRouters match no request. The first shows when Traefik has loaded the file. The others make it build each
// element, which it does only if a router uses it.
type validationRouters struct {
	entryPoint, prefix string
	routers            map[string]json.RawMessage
	// subjects has the element that each router validates.
	subjects map[string]string
}

func newValidationRouters(entryPoint string) *validationRouters {
	set := &validationRouters{
		entryPoint: entryPoint, prefix: "ingress_validation_" + strconv.FormatInt(time.Now().UnixNano(), 36) + "_",
		routers: map[string]json.RawMessage{}, subjects: map[string]string{},
	}
	set.add("the pool's own router", "service", encode("noop@internal"))
	return set
}

func (s *validationRouters) add(subject, key string, value json.RawMessage) {
	number := strconv.Itoa(len(s.routers))
	fields := map[string]json.RawMessage{
		"entryPoints": encode([]string{s.entryPoint}), "service": encode("noop@internal"), "ruleSyntax": encode(rules.CurrentSyntax),
		"rule": encode("Host(`" + number + ".validation.invalid`) && ClientIP(`255.255.255.255`)"),
	}
	fields[key] = value
	s.routers[s.prefix+number] = encode(fields)
	s.subjects[s.prefix+number] = subject
}

// validate loads text, and returns Traefik's errors for it.
func (v *validator) validate(text string, request *validationRequest) string {
	file, err := parseDynamicFile(text)
	if err != nil {
		return err.Error()
	}
	set := newValidationRouters(v.entryPoint)
	for _, name := range file.listNames("http", "middlewares") {
		set.add("middleware "+name, "middlewares", encode([]string{name}))
	}
	for _, name := range file.listNames("http", "services") {
		set.add("service "+name, "service", encode(name))
	}
	for _, name := range file.listNames("tls", "options") {
		set.add("TLS options "+name, "tls", encodeObject("options", encode(name)))
	}
	file.validationRouters = set.routers
	reader := newLogReader(v.logPattern)
	v.setFile(file)
	v.store.update(func(in *inputs) { in.dynamic.started = request })
	routers, message := v.waitUntilLoaded(file, set, reader)
	if message == "" {
		message = set.formatErrors(routers)
	}
	return file.redact(message)
}

// loadValidFile puts the last valid configuration into effect, with only the first validation router.
func (v *validator) loadValidFile() {
	set := newValidationRouters(v.entryPoint)
	file := v.getValidFile()
	file.validationRouters = set.routers
	v.setFile(file)
	v.waitUntilLoaded(file, set, &logReader{})
}

// waitUntilLoaded returns the routers of file once Traefik has loaded it, or else an error message. Traefik reports a file
// that it cannot decode only in its log.
func (v *validator) waitUntilLoaded(file *dynamicFile, set *validationRouters, reader *logReader) ([]routerStatus, string) {
	message := "Traefik has not loaded it, and its log may have the cause"
	remaining := loadTimeout
	for remaining > 0 && v.ctx.Err() == nil {
		startedAt := time.Now()
		time.Sleep(validationPollInterval)
		if v.store.getSnapshot().writtenFile != file {
			continue
		}
		routers, err := v.api.listRouters(v.ctx, "search=@"+rules.FileProvider, anyRevision, rules.FileProvider)
		if err != nil { // Traefik is starting, which does not count against the file.
			continue
		}
		for _, r := range routers {
			if r.Name == set.prefix+"0" {
				return routers, ""
			}
		}
		remaining -= time.Since(startedAt)
		if logged := reader.readFileError(); logged != "" && remaining > logErrorTimeout {
			message = logged
			remaining = logErrorTimeout
		}
	}
	return nil, message
}

func (s *validationRouters) formatErrors(routers []routerStatus) string {
	var elementErrors, routerErrors []string
	for _, r := range routers {
		message := strings.Join(r.Error, ", ")
		// A router with one valid entrypoint stays enabled, and Traefik only warns of the others.
		if (r.Status != "disabled" && !strings.Contains(message, "entryPoint")) || externalReferencePattern.MatchString(message) {
			continue
		}
		if subject, ok := s.subjects[r.Name]; ok {
			elementErrors = append(elementErrors, subject+": "+message)
		} else {
			routerErrors = append(routerErrors, "router "+r.Name+": "+message)
		}
	}
	sort.Strings(elementErrors)
	sort.Strings(routerErrors)
	return strings.Join(append(elementErrors, routerErrors...), ", and ")
}
