package editor

import (
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// An index provides constant-time lookups, so that reading a route does not scan the entire configuration.
type index struct {
	entryPoints         map[string]*document.Node
	implicit            map[string]address
	elements            map[elementKey]element
	referenceCounts     map[elementKey]int
	routersByEntryPoint map[string][]element
}

type elementKey struct {
	protocol    Protocol
	table, name string
}

// referenceFields maps the services and middlewares tables to the fields that reference their elements.
var referenceFields = map[string][]string{servicesTable: {"service", "name", "fallback"}, middlewaresTable: {middlewaresTable}}

// getIndex returns the index of the current configuration and builds it if needed. Every edit must reset c.index to
// nil.
func (c *config) getIndex() *index {
	if c.index != nil {
		return c.index
	}
	idx := &index{
		entryPoints: map[string]*document.Node{}, implicit: c.listImplicitListeners(),
		elements: map[elementKey]element{}, referenceCounts: map[elementKey]int{}, routersByEntryPoint: map[string][]element{},
	}
	for _, n := range c.listEntryPoints() {
		if idx.entryPoints[n.Key] == nil {
			idx.entryPoints[n.Key] = n
		}
	}
	idx.countReferences(HTTP, c.static.Root().Find("entryPoints"))
	for _, protocol := range protocols {
		for _, table := range []string{routersTable, servicesTable, middlewaresTable} {
			for _, e := range c.listElements(protocol, table) {
				if name := (elementKey{protocol, table, e.Key}); idx.elements[name].Node == nil {
					idx.elements[name] = e
				}
				idx.countReferences(protocol, e.Node)
			}
		}
	}
	for _, router := range c.listRouters() {
		for _, name := range router.entryPoints() {
			if existing := idx.routersByEntryPoint[name]; len(existing) == 0 || existing[len(existing)-1] != router {
				idx.routersByEntryPoint[name] = append(existing, router)
			}
		}
	}
	c.index = idx
	return idx
}

func (idx *index) countReferences(protocol Protocol, n *document.Node) {
	for table, fields := range referenceFields {
		for _, reference := range n.CollectValues(fields...) {
			idx.referenceCounts[elementKey{protocol, table, trimFileProvider(reference)}]++
		}
	}
}

// trimFileProvider returns reference without its optional "@file" suffix.
func trimFileProvider(reference string) string { return strings.TrimSuffix(reference, "@file") }

// memoize caches the result of read per element, because many routes may share one element.
func memoize[T any](read func(element) T) func(element) T {
	results := map[element]T{}
	return func(e element) T {
		result, ok := results[e]
		if !ok {
			result = read(e)
			results[e] = result
		}
		return result
	}
}
