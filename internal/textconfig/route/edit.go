package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// Put updates the existing components to match desired, creates the missing ones, and sets desired.UpstreamPort.
func (c Components) Put(m group.Model, desired *Service) error {
	if err := detect.CheckMeshSupport(c.Group, c.Task); err != nil {
		return c.WrapError(err)
	}
	if err := c.chooseUpstream(desired); err != nil {
		return err
	}
	listenPort, upstream, err := c.chooseInnerPorts(*desired)
	if err != nil {
		return err
	}
	desired.UpstreamPort = upstream

	label, err := c.putPort(*desired, listenPort)
	if err != nil {
		return c.WrapError(err)
	}
	if err := c.putUpstream(m, *desired, label); err != nil {
		return c.WrapError(err)
	}
	if err := c.putRoute(m, *desired, listenPort); err != nil {
		return c.WrapError(err)
	}
	if err := c.storeManagedSettings(*desired); err != nil {
		return c.WrapError(err)
	}
	return c.checkOtherRoutes()
}

// checkOtherRoutes rejects an edit that changed the ports of another entrypoint in an unmanaged group. That can happen
// if a template reads ports from Nomad's environment variables.
func (c Components) checkOtherRoutes() error {
	if group.IsManaged(c.Group) {
		return nil
	}
	edited, err := Read(c.Group)
	if err != nil {
		return err
	}
	for _, previous := range c.Routes {
		current := edited.findRoute(func(r editor.Route) bool { return r.EntryPoint == previous.EntryPoint })
		portsChanged := current.Port != previous.Port || current.UpstreamPort != previous.UpstreamPort
		if previous.EntryPoint != c.route.EntryPoint && previous.IncompleteReason == "" && portsChanged {
			return c.WrapError(fmt.Errorf("entrypoint %q takes a port from a variable that the change would alter", previous.EntryPoint))
		}
	}
	return nil
}

func (c Components) putPort(desired Service, listenPort int) (label string, err error) {
	label = desired.Name
	if c.Port != nil && c.Port.Label != c.Name {
		label = c.Port.Label
	}
	isDuplicate := func(p *api.Port) bool { return p != c.Port && strings.EqualFold(p.Label, label) }
	if jobspec.FindFirst(jobspec.ListPorts(c.Group), isDuplicate) != nil {
		return "", fmt.Errorf("it has another port labelled %q", label)
	}

	if c.Port == nil {
		network := c.Group.Networks[0]
		network.ReservedPorts = append(network.ReservedPorts, api.Port{Label: label})
		c.Port = &network.ReservedPorts[len(network.ReservedPorts)-1]
	}
	renamePortLabel(c.Group, c.Port.Label, label)
	c.Port.Label = label
	c.Port.Value = desired.Port
	c.Port.HostNetwork = jobspec.NormalizeHostNetwork(desired.HostNetwork)
	if jobspec.GetTargetPort(c.Port) != listenPort || group.IsManaged(c.Group) {
		c.Port.To = listenPort
	}
	return label, nil
}

// findLabelReferences returns pointers to the PortLabel fields of the services and checks of g that equal label.
func findLabelReferences(g *api.TaskGroup, label string) (references []*string) {
	for _, s := range jobspec.ListServices(g) {
		references = append(references, &s.PortLabel)
		for i := range s.Checks {
			references = append(references, &s.Checks[i].PortLabel)
		}
	}
	return slices.DeleteFunc(references, func(reference *string) bool { return *reference != label })
}

// renamePortLabel replaces references to the port label from with to. If to is empty, it removes the label from the
// ports list of each task.
func renamePortLabel(g *api.TaskGroup, from, to string) {
	for _, reference := range findLabelReferences(g, from) {
		*reference = to
	}
	for _, task := range g.Tasks {
		labels := jobspec.GetStrings(task.Config, "ports")
		if i := slices.Index(labels, from); i >= 0 {
			labels[i] = to
			task.Config["ports"] = slices.DeleteFunc(labels, func(label string) bool { return label == "" })
		}
	}
}

func (c *Components) putUpstream(m group.Model, desired Service, label string) error {
	name := group.ConsulName(desired.Name)
	if c.consulService != nil && c.consulService.Name != group.ConsulName(c.Name) {
		name = c.consulService.Name
	}
	if jobspec.FindFirst(c.Group.Services, func(s *api.Service) bool { return s != c.consulService && s.Name == name }) != nil {
		return fmt.Errorf("it has another Consul service named %q", name)
	}

	if c.consulService == nil {
		c.consulService = &api.Service{
			Name: name, Tags: []string{group.TagTraefikDisabled}, Meta: map[string]string{jobspec.MetaService: desired.Name},
		}
		group.SetCurrentFormat(c.consulService)
		if desired.InstanceID != "" {
			c.consulService.Meta[group.MetaInstanceID] = desired.InstanceID
		}
		// If two upstreams have the same destination, the later one sets NOMAD_UPSTREAM_ADDR. The unmanaged one must
		// stay last.
		index := 0
		if group.IsManaged(c.Group) {
			index = len(c.Group.Services)
		}
		c.Group.Services = slices.Insert(c.Group.Services, index, c.consulService)
	}
	if c.consulService.Name != name {
		group.RemoveSidecar(c.Group, c.consulService)
		c.consulService.Name = name
	}
	if c.IsManaged() {
		c.consulService.Meta[jobspec.MetaService] = desired.Name
		c.consulService.PortLabel = label
	}
	if !jobspec.HasSidecar(c.consulService) {
		if slices.ContainsFunc(c.Group.Services, group.IsTransparent) {
			return errors.New("it has a transparent proxy, beside which Nomad allows no other sidecar")
		}
		c.consulService.Connect = m.NewConnect(c.Group)
	}
	sidecar := c.consulService.Connect.SidecarService
	sidecar.Proxy = cmp.Or(sidecar.Proxy, &api.ConsulProxy{})
	if c.upstream == nil {
		c.upstream = jobspec.NewUpstream(desired.Destination, desired.UpstreamPort)
		sidecar.Proxy.Upstreams = append(sidecar.Proxy.Upstreams, c.upstream)
	}
	jobspec.SetDestination(c.upstream, desired.Destination)
	c.upstream.LocalBindPort = desired.UpstreamPort

	group.ConfigureBuiltinProxy(c.Group, c.consulService)
	group.SyncSidecarChecks(c.Group)
	return group.ValidateSidecarScript(c.Group, c.consulService)
}

func (c Components) putRoute(m group.Model, desired Service, listenPort int) error {
	route := editor.Route{
		EntryPoint: desired.Name, Port: listenPort, Protocol: desired.Protocol, UpstreamPort: desired.UpstreamPort,
		ReadTimeout: desired.ReadTimeout, DrainTimeout: c.route.DrainTimeout,
		TrustedCIDRs: preserveOrder(c.route.TrustedCIDRs, desired.TrustedCIDRs),
		AllowedCIDRs: preserveOrder(c.route.AllowedCIDRs, desired.AllowedCIDRs),
	}
	if desired.Name == c.Name {
		route.EntryPoint = cmp.Or(c.route.EntryPoint, desired.Name)
	}
	if desired.Protocol == traefik.TCP && c.route.Protocol == traefik.TCP {
		route.ReadTimeout = c.route.ReadTimeout // Preserve the unmanaged value.
	}
	if group.IsManaged(c.Group) {
		route.DrainTimeout = m.Update.Drain
	}
	c.writeSettings(&route, desired)
	edited, err := editor.PutRoute(detect.LoadProcess(c.Group, c.Task), c.route.EntryPoint, route)
	if err != nil {
		return err
	}
	return detect.StoreProcess(c.Task, edited)
}

// preserveOrder returns current if it has the same elements as desired, and otherwise desired in sorted order.
func preserveOrder(current, desired []string) []string {
	if slices.Equal(sets.Sorted(current), sets.Sorted(desired)) {
		return current
	}
	return sets.Sorted(desired)
}

// Remove deletes the service's components, except those that other unmanaged routes depend on.
func (c Components) Remove() error {
	edited, err := editor.RemoveRoute(c.Process, cmp.Or(c.route.EntryPoint, c.Name))
	if err == nil {
		err = detect.StoreProcess(c.Task, edited)
	}
	if err != nil {
		return c.WrapError(err)
	}

	c.clearManagedSettings()
	if c.upstream != nil && !c.isUpstreamShared(c.upstream) {
		proxy := c.consulService.Connect.SidecarService.Proxy
		proxy.Upstreams = slices.DeleteFunc(proxy.Upstreams, func(u *api.ConsulUpstream) bool { return u == c.upstream })
		group.ConfigureBuiltinProxy(c.Group, c.consulService)
	}
	if c.IsManaged() || c.consulService != nil && len(jobspec.ListUpstreams(c.consulService)) == 0 &&
		(c.consulService.Name == group.ConsulName(c.Name) || c.Port != nil && c.consulService.PortLabel == c.Port.Label) {
		group.RemoveSidecar(c.Group, c.consulService)
		c.Group.Services = slices.DeleteFunc(c.Group.Services, func(s *api.Service) bool { return s == c.consulService })
	}
	group.SyncSidecarChecks(c.Group)

	if c.Port != nil {
		label := c.Port.Label
		if len(findLabelReferences(c.Group, label)) > 0 {
			return c.WrapError(fmt.Errorf("another Consul service or check of the group uses port %q", label))
		}
		renamePortLabel(c.Group, label, "")
		jobspec.RemovePort(c.Group, label)
	}
	return c.checkOtherRoutes()
}
