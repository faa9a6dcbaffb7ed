// Package detect contains all heuristics for unmanaged jobs: which task runs Traefik, its image or command, the location
// of its configuration, and the settings that managed groups inherit from it. It does no I/O.
package detect

import (
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// MayHaveEntryPoint reports whether name is a static port label of g, or a case-insensitive substring of the task's
// arguments or templates. It does not parse the configuration, so it can return false positives.
func MayHaveEntryPoint(g *api.TaskGroup, task *api.Task, name string) bool {
	containsName := func(text string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(name)) }
	args := append(getLeadingArgs(task), jobspec.GetStrings(task.Config, "args")...)
	return jobspec.FindStaticPort(g, name) != nil || slices.ContainsFunc(args, containsName) ||
		slices.ContainsFunc(task.Templates, func(t *api.Template) bool { return containsName(jobspec.Deref(t.EmbeddedTmpl)) })
}

// ListUndeclaredPorts returns the listen ports of a Traefik that runs in the host network namespace. Nomad does not
// track them, and a static port with the same number would intercept their traffic.
func ListUndeclaredPorts(g *api.TaskGroup) (ports []*api.Port) {
	if task := FindTraefikTask(g); task != nil && UsesHostNetwork(g, task) {
		for _, port := range editor.ListListenPorts(LoadProcess(g, task)) {
			ports = append(ports, &api.Port{Value: port})
		}
	}
	return ports
}

// MayHaveUnknownPorts reports whether g runs a Traefik in the host network namespace that may listen on ports that
// [ListUndeclaredPorts] cannot detect.
func MayHaveUnknownPorts(g *api.TaskGroup) bool {
	task := FindTraefikTask(g)
	return task != nil && UsesHostNetwork(g, task) && !editor.AreAllPortsKnown(LoadProcess(g, task))
}

// UsesHostNetwork reports whether task runs in the host network namespace. A container does so only if its driver
// config sets network_mode = "host" or host_network = true.
func UsesHostNetwork(g *api.TaskGroup, task *api.Task) bool {
	return jobspec.GetString(task.Config, "network_mode") == "host" || task.Config["host_network"] == true ||
		!jobspec.IsContainerDriver(task.Driver) && !jobspec.HasNetworkNamespace(g)
}

// CheckMeshSupport returns an error if the Traefik task of g cannot connect to a Connect sidecar.
func CheckMeshSupport(g *api.TaskGroup, traefik *api.Task) error {
	switch {
	case !jobspec.HasNetworkNamespace(g):
		return errors.New("it uses host networking, and a sidecar needs a bridge network")
	case jobspec.GetString(traefik.Config, "network_mode") != "":
		return errors.New("its Traefik task sets network_mode, so it does not share the network namespace of a sidecar")
	case slices.ContainsFunc(jobspec.ListServices(g), func(s *api.Service) bool { return s.Provider == "nomad" }):
		return errors.New("it registers services with Nomad, and a group cannot use both the nomad and consul service providers")
	case isTraefik1(g, traefik):
		return errors.New("it runs Traefik 1")
	}
	return nil
}
