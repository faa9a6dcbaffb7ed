package generate

import (
	"path"
	"slices"
	"strings"
)

// convertCertificates moves the file provider's certificates to ingress_certificate resources.
func (c *converter) convertCertificates() (resources []resource) {
	pairs := c.dynamic.find("tls", "certificates").listChildren()
	c.dynamic.take("tls", "certificates")
	defaultPair := c.dynamic.take("tls", "stores", "default", "defaultCertificate")
	c.dynamic.removeIfEmpty("tls", "stores", "default")
	if defaultPair != nil {
		pairs = slices.Insert(pairs, 0, defaultPair)
	}
	names := nameSet{}
	isConverted := map[string]bool{}
	for _, pair := range pairs {
		certificate, key := pair.find("certFile"), pair.find("keyFile")
		if certificate.getText() == "" || key.getText() == "" {
			c.warn(pair.path, "it is omitted: it lacks certFile or keyFile")
			continue
		}
		if isConverted[certificate.text] && !hasPlaceholder(certificate.text) {
			continue
		}
		isConverted[certificate.text] = true
		name := "certificate"
		if fileNamePattern.MatchString(certificate.text) && !hasPlaceholder(certificate.text) {
			name = toResourceName(strings.TrimSuffix(path.Base(certificate.text), path.Ext(certificate.text)))
		}
		name = names.reserve(name, "-")
		attributes := c.newJobMember(name).set("certificate_pem", c.extractVariables(certificate))
		attributes.set("private_key_pem", c.extractVariables(key))
		if pair == defaultPair {
			attributes.set("default", newLiteral("true"))
		}
		resources = append(resources, resource{"ingress_certificate", toIdentifier(name), attributes})
	}
	return resources
}
