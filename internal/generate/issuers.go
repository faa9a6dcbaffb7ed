package generate

import (
	"cmp"
	"strings"
)

// convertResolvers returns an issuer for each ACME resolver, and removes the references to the resolvers.
func (c *converter) convertResolvers() (issuers []resource) {
	hostsByResolver := c.collectTLSHosts()
	names := nameSet{}
	for _, resolver := range c.static.find("certificatesResolvers").listChildren() {
		acme := resolver.find("acme")
		if !acme.isTable() {
			continue
		}
		name := names.reserve(toResourceName(resolver.key), "-")
		attributes := c.newJobMember(name).set("email", c.extractVariables(acme.take("email")))
		if attributes.find("email") == nil {
			email := variable{name: name + "_email", description: "The ACME account's email address."}
			attributes.set("email", newString(c.variables.declare(email)))
		}
		dns := c.convertDNSChallenge(acme)
		c.setDomains(attributes, resolver, hostsByResolver, dns != nil)
		attributes.set("directory_url", c.extractVariables(acme.take("caServer"))).set("ca_pem", c.convertACMEAuthorities(acme))
		attributes.set("key_type", c.extractVariables(acme.take("keyType")))
		eab := newTable().set("key_id", c.extractVariables(acme.take("eab", "kid")))
		attributes.set("eab", eab.set("hmac_key", c.extractVariables(acme.take("eab", "hmacEncoded"))).omitIfEmpty()).set("dns", dns)
		acme.removeIfEmpty("eab")

		challengeEntryPoint := acme.take("httpChallenge", "entryPoint").getText()
		acme.removeIfEmpty("httpChallenge")
		if dns == nil && (c.http == nil || challengeEntryPoint != c.http.name) {
			c.warn(acme.path, "the issuer uses HTTP-01, so port 80 of each host must lead to the pool's http_port")
		}
		c.static.removeIfEmpty("certificatesResolvers", resolver.key, "acme")
		issuers = append(issuers, resource{"ingress_acme_issuer", toIdentifier(name), attributes})
	}
	return issuers
}

func (c *converter) convertDNSChallenge(acme *node) *node {
	challenge := acme.find("dnsChallenge")
	if challenge.find("provider") == nil {
		return nil
	}
	dns := newTable().set("provider", c.extractVariables(challenge.take("provider")))
	if resolvers := challenge.take("resolvers"); resolvers != nil {
		dns.set("resolvers", c.extractVariables(toStringList(resolvers)))
	}
	delay := cmp.Or(challenge.take("propagation", "delayBeforeChecks"), challenge.take("delayBeforeCheck"))
	if delay != nil && strings.Trim(delay.text, "0123456789") == "" { // Traefik reads a bare number as seconds.
		delay.kind, delay.text = stringKind, delay.text+"s"
	}
	acme.removeIfEmpty("dnsChallenge", "propagation")
	return dns.set("propagation_delay", c.extractVariables(delay))
}

// convertACMEAuthorities returns the certificates that the ACME client trusts, from its settings or from lego's variable.
func (c *converter) convertACMEAuthorities(acme *node) *node {
	const environmentName = "LEGO_CA_CERTIFICATES"
	files := acme.take("caCertificates").getTexts()
	if value := c.process.Env[environmentName]; len(files) == 0 && value != "" {
		files = strings.Split(value, ":")
	}
	if len(files) == 0 {
		return nil
	}
	for index, file := range files {
		files[index] = c.extractVariables(&node{kind: stringKind, text: file, path: acme.path + ".caCertificates"}).text
	}
	return newString(strings.Join(files, "\n"))
}

// toStringList converts a list, or comma-separated text, to a list of strings that have the path of n.
func toStringList(n *node) *node {
	list := newStringList(n.getTexts())
	for _, item := range list.listChildren() {
		item.path = n.path
	}
	return list
}
