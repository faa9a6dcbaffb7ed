package plugin

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
)

// selectionInputs are what a [certificateSelection] is computed from.
type selectionInputs struct {
	spec          protocol.ACMESpec
	certificates  []certificate
	externalHosts map[string]namedHosts
	// hasFileCertificates is true if the dynamic_config has certificates, whose names the plugin does not know.
	hasFileCertificates bool
}

// A certificateSelection is what the pool does with the job's certificates and issuers. It is immutable.
type certificateSelection struct {
	inputs selectionInputs
	// certificates has the variables other than records, with a key pair only if it is presented, and the presented records.
	certificates []certificate
	challenges   section
	hosts        []acme.HostStatus
	// requests is nil if the job has no issuer.
	requests []acme.Request
	// expiresAt is when the selection must be computed again, in Unix seconds, or 0.
	expiresAt int64
}

// updateSelection selects the certificates again if its inputs have changed, and has the requests written.
func (r *reconciler) updateSelection() {
	s := r.state
	inputs := selectionInputs{
		spec: getRoutes(s.active).spec.ACME, certificates: r.in.keys.Certificates, externalHosts: r.in.external.hosts,
		hasFileCertificates: r.in.external.writtenFile.hasCertificates,
	}
	if s.selection == nil || !reflect.DeepEqual(inputs, s.selection.inputs) || r.hasExpired(s.selection) {
		s.selection = selectCertificates(inputs, r.in.settings.config, r.in.now.Unix())
		r.hasExpired(s.selection)
	}
	if s.active == nil || s.selection.requests == nil {
		if s.requests != nil {
			s.requests = nil
			r.out.requests = &acme.Requests{}
		}
		return
	}
	interval := acme.RequestsRefreshInterval * time.Second
	if !reflect.DeepEqual(s.selection.requests, s.requests) || r.hasPassed(s.requestedAt.Add(interval)) {
		s.requests = s.selection.requests
		s.requestedAt = r.in.now
		r.out.requests = &acme.Requests{Requests: s.requests}
		r.hasPassed(s.requestedAt.Add(interval))
	}
}

func (r *reconciler) hasExpired(selection *certificateSelection) bool {
	return selection.expiresAt != 0 && r.hasPassed(time.Unix(selection.expiresAt, 0))
}

func selectCertificates(in selectionInputs, config protocol.Config, now int64) *certificateSelection {
	selection := &certificateSelection{inputs: in}
	if in.certificates == nil {
		return selection
	}
	issuers := []acme.Issuer{}
	candidates := []acme.Certificate{}
	for _, c := range in.certificates {
		if c.Descriptor.Name != "" {
			issuers = append(issuers, c.Descriptor)
		} else if len(c.Pools) == 0 || hasTag(c.Pools, config.Pool) {
			issuer, _ := acme.ParsePath(config.Certificates, c.Path)
			candidates = append(candidates, acme.Certificate{
				Path: c.Path, Issuer: issuer, Names: c.Names, NotAfter: c.NotAfter, RenewAt: c.RenewAt, Error: c.OrderError,
				SettingsIndex: c.SettingsIndex,
			})
		}
	}
	result := acme.Select(listTLSHosts(in), candidates, issuers, now)
	selection.expiresAt = result.ExpiresAt
	selection.certificates = filterPresented(in.certificates, result.Presented)
	selection.challenges = renderChallengeRouters(in.spec, issuers, listForeignHosts(in.spec, candidates, result.Hosts, now))
	if len(issuers) > 0 {
		selection.requests = append([]acme.Request{}, result.Requests...)
	}
	for _, h := range result.Hosts {
		if h.NotAfter != 0 || h.RequestedFrom != "" || !in.hasFileCertificates {
			selection.hosts = append(selection.hosts, h)
		}
	}
	return selection
}

// listTLSHosts returns the hosts that the pool terminates TLS for, each with whether only external routers name it.
func listTLSHosts(in selectionInputs) map[string]bool {
	hosts := map[string]bool{}
	for _, named := range in.externalHosts {
		for _, host := range named.TLS {
			hosts[host] = true
		}
	}
	for _, host := range in.spec.Hosts {
		hosts[host] = false
	}
	return hosts
}

// filterPresented returns [certificateSelection.certificates]. Of a record it keeps only the key pair, since the rest changes at
// every attempt, which must not reload Traefik.
func filterPresented(certificates []certificate, presented map[string]bool) []certificate {
	filtered := []certificate{}
	for _, c := range certificates {
		if c.IsRecord {
			if presented[c.Path] {
				filtered = append(filtered, certificate{Pair: c.Pair, IsRecord: true})
			}
			continue
		}
		if presented[c.Path] {
			filtered = append(filtered, c)
		} else {
			filtered = append(filtered, certificate{Path: c.Path, Index: c.Index, InstanceID: c.InstanceID, Error: c.Error})
		}
	}
	return filtered
}

// listForeignHosts returns the hosts whose challenges may be another ACME client's: a backend's, or that of the pool's
// acme_thumbprint, which renews an ingress_certificate.
func listForeignHosts(spec protocol.ACMESpec, candidates []acme.Certificate, statuses []acme.HostStatus, now int64) []string {
	isRequested := map[string]bool{}
	for _, h := range statuses {
		isRequested[h.Host] = h.RequestedFrom != ""
	}
	names := append([]string{}, spec.OtherHosts...)
	for _, c := range candidates {
		if c.Issuer == "" && c.NotAfter > now {
			names = append(names, c.Names...)
		}
	}
	foreign := []string{}
	for _, name := range names {
		if !isRequested[name] && acme.IsValidName(name) {
			foreign = append(foreign, name)
		}
	}
	return foreign
}

// renderChallengeRouters returns a router for each domain of an issuer that uses HTTP-01. The response depends only on the token
// and the account, so every node has it before the order starts, and nothing connects to the issuer.
func renderChallengeRouters(spec protocol.ACMESpec, issuers []acme.Issuer, foreignHosts []string) section {
	challenges := newSection()
	for _, issuer := range issuers {
		for _, domain := range issuer.Domains {
			name := "ingress_acme_" + acme.Digest(domain)
			if spec.EntryPoint == "" || issuer.Thumbprint == "" || len(challenges.Routers[name]) > 0 {
				continue
			}
			rule := fmt.Sprintf("Method(`GET`) && PathRegexp(%q) && HostRegexp(%q)",
				protocol.ChallengePattern, `(?i)(^|\.)`+regexp.QuoteMeta(domain)+`\.?$`)
			if pattern := formatHostsPattern(foreignHosts, domain); pattern != "" {
				rule += fmt.Sprintf(" && !HostRegexp(%q)", pattern)
			}
			challenges.Routers[name] = encode(router{
				EntryPoints: []string{spec.EntryPoint}, Rule: rule, RuleSyntax: rules.CurrentSyntax, Priority: spec.Priority + len(domain),
				Middlewares: []string{name}, Service: protocol.PluginService,
			})
			challenges.Middlewares[name] = encodeObject("replacePathRegex", encode(map[string]string{
				"regex": protocol.ChallengePattern, "replacement": protocol.ChallengePath + "${1}." + issuer.Thumbprint,
			}))
		}
	}
	return challenges
}

// formatHostsPattern returns a regular expression for those of hosts that are in domain, or "" if none is.
func formatHostsPattern(hosts []string, domain string) string {
	alternatives := []string{}
	for _, host := range hosts {
		if acme.FindDomain([]string{domain}, host) != "" {
			alternatives = append(alternatives, regexp.QuoteMeta(host))
		}
	}
	if len(alternatives) == 0 {
		return ""
	}
	return `(?i)^(` + strings.Join(alternatives, "|") + `)\.?$`
}
