package route

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// Users also configure h2c and forwarded headers manually in Traefik's configuration. The provider manages them for a
// service only if its Consul service lists them in the meta key metaSettingsPrefix + service name.
const (
	metaSettingsPrefix = "ingress_uses_"

	settingGRPC             = "grpc"
	settingForwardedHeaders = "forwarded_headers"

	// Consul's limits on service meta. MaxMetaKeys excludes the one key that Nomad adds.
	MaxMetaKeys      = 63
	maxMetaKeyLength = 128
)

var invalidMetaKeyCharPattern = regexp.MustCompile(`[^A-Za-z0-9_-]`)

func formatSettingsKey(name string) string {
	return metaSettingsPrefix + invalidMetaKeyCharPattern.ReplaceAllString(name, "_")
}

func (c Components) isSettingManaged(setting string) bool {
	key := formatSettingsKey(c.Name)
	return slices.ContainsFunc(c.Group.Services, func(s *api.Service) bool {
		return slices.Contains(strings.Fields(s.Meta[key]), setting)
	})
}

// hasManagedSettings reports whether the meta of s has a key with metaSettingsPrefix.
func hasManagedSettings(s *api.Service) bool {
	for key := range s.Meta {
		if strings.HasPrefix(key, metaSettingsPrefix) {
			return true
		}
	}
	return false
}

// clearManagedSettings removes the service's settings key from every Consul service of the group.
func (c Components) clearManagedSettings() {
	for _, s := range c.Group.Services {
		if _, ok := s.Meta[formatSettingsKey(c.Name)]; ok {
			setSettingsMeta(s, c.Name, nil)
		}
	}
}

// storeManagedSettings lists the managed settings of desired in the meta of its Consul service.
func (c Components) storeManagedSettings(desired Service) error {
	c.clearManagedSettings()
	var settings []string
	if desired.Protocol == traefik.GRPC {
		settings = append(settings, settingGRPC)
	}
	if len(desired.ForwardedCIDRs) > 0 {
		settings = append(settings, settingForwardedHeaders)
	}
	if len(settings) == 0 {
		return nil
	}
	setSettingsMeta(c.consulService, desired.Name, settings)
	if len(c.consulService.Meta) > MaxMetaKeys || len(formatSettingsKey(desired.Name)) > maxMetaKeyLength {
		return fmt.Errorf("the meta of Consul service %q has no room for the settings of %q: its limit is %d keys, of %d characters",
			c.consulService.Name, desired.Name, MaxMetaKeys, maxMetaKeyLength)
	}
	return nil
}

// setSettingsMeta sets the settings key of the named service on s, or deletes it if settings is empty. s may be
// unmanaged and shared with other routes. Deleting the last settings key of an unmanaged s also deletes its format key.
func setSettingsMeta(s *api.Service, name string, settings []string) {
	if s.Meta == nil {
		s.Meta = map[string]string{}
	}
	if s.Meta[formatSettingsKey(name)] = strings.Join(settings, " "); len(settings) == 0 {
		delete(s.Meta, formatSettingsKey(name))
	}
	if hasManagedSettings(s) || s.Meta[jobspec.MetaService] != "" {
		group.SetCurrentFormat(s)
	} else if delete(s.Meta, jobspec.MetaFormat); len(s.Meta) == 0 {
		s.Meta = nil
	}
}

// readSettings copies the route's managed settings to s.
func (c Components) readSettings(s *Service) {
	if s.Protocol == traefik.HTTP && c.isSettingManaged(settingGRPC) && c.route.H2C && c.route.NoReadTimeout {
		s.Protocol = traefik.GRPC
	}
	if c.isSettingManaged(settingForwardedHeaders) {
		s.ForwardedCIDRs = c.route.ForwardedCIDRs
	}
}

// writeSettings applies the settings of desired to route, and preserves unmanaged ones.
func (c Components) writeSettings(route *editor.Route, desired Service) {
	switch {
	case desired.Protocol == traefik.GRPC:
		route.Protocol, route.H2C, route.NoReadTimeout = traefik.HTTP, true, true
	case desired.Protocol == traefik.HTTP && !c.isSettingManaged(settingGRPC):
		route.H2C, route.NoReadTimeout = c.route.H2C, c.route.NoReadTimeout && desired.ReadTimeout == 0
	}
	route.ForwardedCIDRs = c.route.ForwardedCIDRs
	if len(desired.ForwardedCIDRs) > 0 || c.isSettingManaged(settingForwardedHeaders) {
		route.ForwardedCIDRs = preserveOrder(c.route.ForwardedCIDRs, desired.ForwardedCIDRs)
	}
}

// ListUnmodeledFeatures returns a noun phrase for each feature that affects the service's traffic and that [Service]
// cannot represent.
func (c Components) ListUnmodeledFeatures() []string {
	features := editor.ListUnmodeledFeatures(c.Process, c.route.EntryPoint)
	if c.route.H2C && !c.isSettingManaged(settingGRPC) {
		features = append(features, "HTTP/2 to its backend")
	}
	if len(c.route.ForwardedCIDRs) > 0 && !c.isSettingManaged(settingForwardedHeaders) {
		features = append(features, "load balancers whose forwarded headers it trusts")
	}
	if c.upstream != nil && jobspec.Deref(c.upstream.MeshGateway).Mode != "" {
		features = append(features, "a mesh gateway")
	}
	return features
}
