package plugin

import (
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"

	"encoding/json"
	"maps"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// ApplyExternalRouters returns what the plugin derives from spec and from the tags in Consul's catalog: the policy for external
// routers, and the HTTP routers of the services. It writes its files to directory.
func ApplyExternalRouters(
	directory string, spec protocol.Routes, dynamicConfig string, tags map[string][]string,
) (rules.Policy, map[string]json.RawMessage) {
	config := protocol.Config{DynamicConfig: spec.DynamicConfig.Path}
	store := &inputStore{inputs: newInputs(&settings{config: config}), changed: newWakeup()}
	routes, err := parseRoutes(encode(spec), store.inputs.settings)
	must(err)
	parser := newExternalParser(store, newStorage(directory, directory))
	request := externalRequest{routes: routes, file: &dynamicFile{text: dynamicConfig}}
	must(parser.parse(request, map[string]serviceList{rules.ConsulProvider: {tags: tags}}))
	routers := maps.Clone(routes.traefik.HTTP.Routers)
	maps.Copy(routers, renderOverrides(routes, store.getSnapshot()).Routers)
	return store.getSnapshot().policy, routers
}
