package editor

import (
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// implicitDefaultAddress is the address with which an edit declares the implicit "http" entrypoint, which Traefik omits
// once any other is declared. The upper-case "TCP" identifies the declaration as managed for [RemoveRoute], because
// flags cannot contain comments.
const implicitDefaultAddress = ":80/TCP"

var entryPointNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// PutRoute adds r if currentName is empty. Otherwise it updates the route of the entrypoint currentName to r and
// renames it if the names differ. It edits only the fields that differ, restores missing elements and preserves
// unmanaged settings.
//
// It returns an [*UneditableError] if the configuration cannot be edited safely. Any other error means that r has an
// invalid value, or a name or port that is already in use.
func PutRoute(p Process, currentName string, r Route) (Process, error) {
	c, err := loadConfig(p)
	if err != nil {
		return Process{}, err
	}
	if currentName != "" && c.readRoute(currentName).equal(r) {
		return p, nil
	}
	if err := c.validateRoute(currentName, r); err != nil {
		return Process{}, err
	}
	c.checkUnconditional(currentName)
	if currentName != "" && currentName != r.EntryPoint {
		c.renameRoute(currentName, r.EntryPoint)
	}
	current := c.readRoute(r.EntryPoint)
	c.putEntryPoint(current, r)
	c.putRouter(current, r, currentName != "")
	c.checkLoadable()

	edited, err := c.result()
	if err != nil {
		return Process{}, err
	}
	return edited, verifyEdit(p, edited, currentName, r)
}

// verifyEdit checks that after contains r. For a new route, it also checks that [RemoveRoute] restores before exactly.
func verifyEdit(before, after Process, currentName string, r Route) error {
	c, err := loadConfig(after)
	if err != nil {
		return err
	}
	if !c.readRoute(r.EntryPoint).equal(r) {
		if c.dynamicErr != nil {
			return newUneditableError("entrypoint %q would not read back as written, and %v", r.EntryPoint, c.dynamicErr)
		}
		return newUneditableError("entrypoint %q would not read back as written", r.EntryPoint)
	}
	if currentName != "" {
		return nil
	}
	rolledBack, err := RemoveRoute(after, r.EntryPoint)
	if err != nil || !slices.Equal(rolledBack.Args, before.Args) ||
		!slices.EqualFunc(rolledBack.Files, before.Files, func(a, b File) bool { return a.Text == b.Text }) {
		return newUneditableError("Traefik's configuration is structured so that the edit could not be rolled back exactly")
	}
	return nil
}

func (r Route) equal(other Route) bool {
	for _, route := range []*Route{&r, &other} {
		route.IncompleteReason = ""
		route.TrustedCIDRs = append([]string(nil), route.TrustedCIDRs...)
		route.ForwardedCIDRs = append([]string(nil), route.ForwardedCIDRs...)
		route.AllowedCIDRs = append([]string(nil), route.AllowedCIDRs...)
	}
	return reflect.DeepEqual(r, other)
}

func (c *config) validateRoute(currentName string, r Route) error {
	isNew := r.EntryPoint != currentName
	switch {
	case r.EntryPoint == "" || isNew && !entryPointNamePattern.MatchString(r.EntryPoint):
		return fmt.Errorf("entrypoint name %q is not lower-case letters and digits, with hyphens between them", r.EntryPoint)
	case !slices.Contains(protocols, r.Protocol):
		return fmt.Errorf("protocol %q is neither %q nor %q", r.Protocol, TCP, HTTP)
	case !isValidPort(r.Port) || !isValidPort(r.UpstreamPort) || r.Port == r.UpstreamPort:
		return fmt.Errorf("port %d and upstream port %d are not two ports from 1 to 65535", r.Port, r.UpstreamPort)
	case r.ReadTimeout < 0 || r.DrainTimeout < 0:
		return fmt.Errorf("entrypoint %q has a negative timeout", r.EntryPoint)
	case r.Protocol != HTTP && (r.H2C || r.NoReadTimeout):
		return fmt.Errorf("entrypoint %q sets H2C or NoReadTimeout, which require the HTTP protocol", r.EntryPoint)
	case r.NoReadTimeout && r.ReadTimeout != 0:
		return fmt.Errorf("entrypoint %q sets both ReadTimeout and NoReadTimeout", r.EntryPoint)
	case isNew && len(c.listAttachedRouters(r.EntryPoint)) > 0:
		return fmt.Errorf("a router already references entrypoint %q", r.EntryPoint)
	}
	for _, cidr := range slices.Concat(r.TrustedCIDRs, r.ForwardedCIDRs, r.AllowedCIDRs) {
		if _, err := netip.ParsePrefix(cidr); err == nil {
			continue
		}
		if ip, err := netip.ParseAddr(cidr); err != nil || ip.Zone() != "" {
			return fmt.Errorf("%q is neither a CIDR nor an IP address", cidr)
		}
	}
	for name, a := range c.listListeners() {
		switch {
		case name == currentName || !document.IsKnown(name):
		case isNew && strings.EqualFold(name, r.EntryPoint):
			return fmt.Errorf("entrypoint %q already exists", name)
		case !a.isUDP() && (a.port == r.Port || a.port == r.UpstreamPort):
			return fmt.Errorf("entrypoint %q already listens on port %d", name, a.port)
		}
	}
	return nil
}

func isValidPort(port int) bool { return port >= 1 && port <= 65535 }

func (c *config) putEntryPoint(current, r Route) {
	name := r.EntryPoint
	if c.findEntryPoint(name) == nil {
		c.declareEntryPoint(name, address{port: r.Port}.String())
		current.Port = r.Port
		current.Protocol = ""
	}
	if c.err != nil {
		return
	}
	set := func(fields []string, text string) {
		if text == "" {
			c.deleteNode(c.static, c.findEntryPoint(name).Find(fields...))
		} else {
			c.setValue(c.static, c.findEntryPoint(name).PathTo(fields...), document.NewString(text))
		}
	}

	if current.Port != r.Port {
		a := parseAddress(c.findEntryPoint(name).Find("address").Text())
		if a.isUDP() {
			c.recordError(newUneditableError("entrypoint %q listens on UDP", name))
		}
		a.port = r.Port
		set([]string{"address"}, a.String())
	}
	unlimited := isZeroDuration(c.findEntryPoint(name).Find(readTimeoutField...).Text())
	switch changed := current.ReadTimeout != r.ReadTimeout; {
	case r.ReadTimeout != 0:
		if changed {
			set(readTimeoutField, r.ReadTimeout.String())
		}
	case r.Protocol == TCP && (changed || current.Protocol != TCP):
		// Traefik 2.11.2 never clears this deadline, 60 s by default, on a plain TCP connection.
		set(readTimeoutField, "0s")
	case r.NoReadTimeout:
		if !unlimited {
			set(readTimeoutField, "0s")
		}
	case r.Protocol == HTTP && (changed || unlimited || current.Protocol == TCP):
		set(readTimeoutField, "")
	}
	if current.DrainTimeout != r.DrainTimeout && r.DrainTimeout == 0 {
		set(drainField, "")
	} else if current.DrainTimeout != r.DrainTimeout {
		set(drainField, r.DrainTimeout.String())
	}
	if !slices.Equal(current.TrustedCIDRs, r.TrustedCIDRs) {
		c.putTrustedIPs(name, proxyProtocolIPsField, r.TrustedCIDRs)
	}
	if !slices.Equal(current.ForwardedCIDRs, r.ForwardedCIDRs) {
		if len(r.ForwardedCIDRs) > 0 && c.findEntryPoint(name).Find("forwardedHeaders", "insecure").IsEnabled() {
			c.recordError(newUneditableError(
				"entrypoint %q trusts the forwarded headers of any client, so a list of trusted load balancers would have no effect", name))
		}
		c.putTrustedIPs(name, forwardedHeadersIPsField, r.ForwardedCIDRs)
	}
}

// putTrustedIPs sets the trustedIPs list at field of entryPoint to cidrs.
func (c *config) putTrustedIPs(entryPoint string, field, cidrs []string) {
	c.checkLiteral(c.static, c.findEntryPoint(entryPoint).Find(field...))
	c.setList(c.static, c.findEntryPoint(entryPoint), field, cidrs)
}

// declareEntryPoint adds the entrypoint name with the address addr. If it is the first one, it also declares the
// implicit "http" entrypoint, which Traefik would otherwise omit.
func (c *config) declareEntryPoint(name, addr string) {
	c.checkNoGeneratedEntryPoints()
	if len(c.listEntryPoints()) == 0 && name != defaultEntryPoint {
		c.declareEntryPoint(defaultEntryPoint, implicitDefaultAddress)
	}
	path := append(c.static.Root().PathTo("entryPoints"), name)
	c.setValue(c.static, path, document.NewTable().WithEntry("address", document.NewString(addr)))
}
