package generate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
)

var convertedRouterOptions = strings.Fields(
	"rule rulesyntax entrypoints middlewares priority service tls tls.certresolver tls.options tls.passthrough")

// convertBackend returns the attributes that select the instances. It rejects every tag that a service has no attribute for.
func (c *converter) convertBackend(r router) (*node, error) {
	routerOptions := r.app.getRouterOptions(r.Router)
	for _, key := range slices.Sorted(maps.Keys(routerOptions)) {
		if !slices.Contains(convertedRouterOptions, key) && !strings.HasPrefix(key, "tls.domains") {
			return nil, fmt.Errorf("a service has no equivalent of its option %s", key)
		}
	}
	serviceName, err := c.findServiceName(r, routerOptions["service"])
	if err != nil {
		return nil, err
	}
	attributes := newTable()
	switch {
	case r.app.options[r.Provider+".canary"] != "":
		return nil, errors.New("it has canary instances")
	case r.Provider == rules.NomadProvider:
		attributes.set("discovery", newString("nomad"))
		if r.app.Namespace != c.getNamespace() {
			attributes.set("destination_namespace", newString(r.app.Namespace))
		}
	case !r.app.usesMesh():
		attributes.set("discovery", newString("consul"))
	}
	options := r.app.selectOptions(r.Protocol + ".services." + serviceName + ".")
	for _, key := range slices.Sorted(maps.Keys(options)) {
		port, err := strconv.ParseUint(options[key], 10, 16)
		switch tag := key + "=" + strings.ToLower(options[key]); {
		case key == "loadbalancer.server.port" && err == nil && port > 0 && !r.app.usesMesh():
			attributes.set("destination_port", newInteger(int(port)))
		case tag != "loadbalancer.server.scheme=http" && tag != "loadbalancer.passhostheader=true":
			return nil, fmt.Errorf("a service has no exact equivalent of its option %s", key)
		}
	}
	return attributes, nil
}

// findServiceName returns the name, in lower case, of the Traefik service of r. Only the app of r may provide its instances.
func (c *converter) findServiceName(r router, reference string) (string, error) {
	names := r.app.listServiceNames(r.Protocol)
	name := strings.ToLower(strings.TrimSuffix(reference, "@"+r.Provider))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	if !slices.Contains(names, name) {
		return "", errors.New("it does not lead to exactly one service of this app")
	}
	for _, other := range c.routers {
		if other.app != nil && other.app != r.app && other.Provider == r.Provider && other.Protocol == r.Protocol &&
			(slices.Contains(other.app.listServiceNames(r.Protocol), name) || strings.EqualFold(other.Name, r.Name)) {
			return "", fmt.Errorf("the app %s has a router or a service of the same name", other.app.Name)
		}
	}
	return name, nil
}

// listServiceNames returns the Traefik services that the tags define, or else the one that Traefik names after the app.
func (a *taggedApp) listServiceNames(protocol string) []string {
	var names []string
	for key := range a.selectOptions(protocol + ".services.") {
		name, _, _ := strings.Cut(key, ".")
		names = append(names, name)
	}
	if len(names) == 0 {
		return []string{strings.Trim(separatorPattern.ReplaceAllString(strings.ToLower(a.Name), "-"), "-")}
	}
	return sets.Sorted(names)
}
