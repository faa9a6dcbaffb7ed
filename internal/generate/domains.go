package generate

import (
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

// collectTLSHosts returns the names for which each resolver orders certificates. The key "" has the TLS hosts with no resolver.
// It removes certResolver and domains from the entrypoints and the file provider, because a pool has no resolver.
func (c *converter) collectTLSHosts() map[string][]string {
	hosts := map[string][]string{}
	for _, r := range c.routers {
		if r.HasTLS && !r.Passthrough {
			hosts[r.resolver] = append(hosts[r.resolver], selectNames(r.domains, r.listHosts())...)
		}
		for _, e := range r.entryPoints {
			if tls := e.getTLS(); tls != nil && !r.HasTLS && r.Protocol == rules.HTTP {
				resolver := tls.find("certResolver").getText()
				hosts[resolver] = append(hosts[resolver], selectNames(listDomains(tls), r.listHosts())...)
			}
		}
	}
	var sections []*node
	for _, e := range c.entryPoints {
		sections = append(sections, e.getTLS())
	}
	for _, protocol := range routerProtocols {
		for _, r := range c.dynamic.find(protocol, "routers").listChildren() {
			sections = append(sections, r.find("tls"))
		}
	}
	for _, tls := range sections {
		if resolver := tls.take("certResolver"); resolver != nil {
			hosts[resolver.text] = append(hosts[resolver.text], listDomains(tls)...)
			tls.take("domains")
			if c.static.find("certificatesResolvers", resolver.text, "acme") == nil {
				c.warn(resolver.path, "it is not carried over, nor are its domains: it names no ACME resolver")
			}
		}
	}
	if generated := c.dynamic.find("tls", "stores", "default", "defaultGeneratedCert"); generated.find("resolver") != nil {
		resolver := generated.find("resolver").text
		hosts[resolver] = append(hosts[resolver], listDomainNames(generated.find("domain"))...)
		c.dynamic.take("tls", "stores", "default", "defaultGeneratedCert")
		c.warn(generated.path, "the issuer has its domains, but its certificates are not presented for other hosts")
	}
	return hosts
}

// selectNames returns the names that Traefik orders for a router: its domains, or else the hosts of its rule.
func selectNames(domains, hosts []string) []string {
	if len(domains) > 0 {
		return domains
	}
	return hosts
}

func listDomains(tls *node) (names []string) {
	for _, domain := range tls.find("domains").listChildren() {
		names = append(names, listDomainNames(domain)...)
	}
	return names
}

func listDomainNames(domain *node) []string {
	return append(domain.find("main").getTexts(), domain.find("sans").getTexts()...)
}

// setDomains sets an issuer's domains and wildcards.
func (c *converter) setDomains(attributes, resolver *node, hostsByResolver map[string][]string, hasDNS bool) {
	var domains, wildcards []string
	for _, host := range hostsByResolver[resolver.key] {
		host = rules.NormalizeHost(host)
		name, isWildcard := strings.CutPrefix(host, "*.")
		if hasPlaceholder(host) || validation.CheckHost(name) != nil || strings.Contains(name, "*") {
			c.warn(resolver.path, "a name that it orders is computed or invalid. Check the issuer's domains")
			continue
		}
		if isWildcard && hasDNS {
			wildcards = append(wildcards, host)
		}
		domains = append(domains, widenDomain(name, resolver.key, hostsByResolver))
	}
	if len(domains) == 0 {
		list := &node{}
		name := c.replaceWithVariable(list, variable{
			name: resolver.key + "_domains", description: "The domains of the issuer " + resolver.key + ".", valueType: stringListType,
		})
		attributes.set("domains", list)
		c.warn(resolver.path, "no router that could be read names a host for it. Set var.%s", name)
		return
	}
	outermost := slices.DeleteFunc(slices.Clone(domains), func(domain string) bool {
		return slices.ContainsFunc(domains, func(other string) bool { return strings.HasSuffix(domain, "."+other) })
	})
	attributes.set("domains", newStringList(sets.Sorted(outermost))).set("wildcards", newStringList(sets.Sorted(wildcards)))
}

// widenDomain returns the registrable domain of host, so that new apps get certificates too. It returns host if a name in that
// domain has another resolver or none: ordering a certificate would publish that name.
func widenDomain(host, resolver string, hostsByResolver map[string][]string) string {
	domain, err := publicsuffix.EffectiveTLDPlusOne(host)
	if err != nil {
		return host
	}
	for other, hosts := range hostsByResolver {
		if other != resolver && slices.ContainsFunc(hosts, func(name string) bool {
			return strings.HasSuffix("."+rules.NormalizeHost(name), "."+domain) && !slices.Contains(hostsByResolver[resolver], name)
		}) {
			return host
		}
	}
	return domain
}
