package generate

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

var (
	// secretNamePattern matches the name of a header, a plugin's option or an environment variable that may hold a secret.
	secretNamePattern = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|credential|auth|cookie|session|private|hmac|salt|signature|` +
		`jwt|bearer|licen[cs]e|dsn|hash|users|webhook|psk|otp`)
	// secretValuePattern matches a password hash, a private key, HTTP credentials, a JWT, and a URL with credentials.
	secretValuePattern = regexp.MustCompile(`\$(apr1|2[abxy]?|[156]|argon2\w*)\$|\{SHA\}|PRIVATE KEY|(?i:^(bearer|basic|token) \S+$)|` +
		`\beyJ[\w-]+\.[\w-]+\.|://[^/\s]+@|(?i:[?&;][\w-]*(pass|secret|token|key|auth|sig|credential)[\w-]*=[^&\s$])|` +
		`://[^/\s]+/\S*[A-Za-z0-9]{24}`)
	secretCollectionPattern = regexp.MustCompile(`(?i)(key|token|user|secret|password|credential)s$`)
	// randomTextPattern matches text that is long enough to be a generated credential.
	randomTextPattern = regexp.MustCompile(`[\w+=-]{20,}`)
	// secretPathPattern matches the path of one of Traefik's own settings that holds a secret.
	secretPathPattern = regexp.MustCompile(`(?i)\.(password|token|secret|hmacEncoded|hmac_key|key|keyFile)$`)
	usersPathPattern  = regexp.MustCompile(`(?i)^http\.middlewares\..*\.(basic|digest)Auth\.users$`)
	// freeFormPathPattern matches the path of a header or a plugin's option, and captures the part that the user names.
	freeFormPathPattern = regexp.MustCompile(`(?i)^(?:(?:http|tcp)\.middlewares\..*?\.plugin\.[^.]+|experimental\..*?\.settings|` +
		`.*\.custom(?:Request|Response)Headers|.*\.(?:healthCheck|http|grpc)\.headers|.*Attributes)\.(.+)$`)
	// filePathPattern matches the path of a setting that takes a file's name or its contents.
	filePathPattern = regexp.MustCompile(`(?i)\.((certFile|keyFile|tls\.(ca|cert|key))|(rootCAs|caFiles|caCertificates)(\[\d+\])?)$`)
	// matcherValuePattern captures the name and the value of a Header or Query matcher, in the syntax of Traefik 2 or 3.
	matcherValuePattern = regexp.MustCompile("(?i)(?:headers?|query)(?:regexp)?\\s*\\(\\s*[`\"]([^`\"=]*)" +
		"(?:[`\"]\\s*,\\s*(?:`([^`]*)`|\"((?:[^\"\\\\]|\\\\.)*)\")|=([^)]*)[`\"])")
	loopbackAddressPattern = regexp.MustCompile(`(?i)^(\w+://(127\.[\d.]+|localhost|\[::1\])([:/]|$)|(127\.[\d.]+|localhost|\[::1\]):\d)`)
)

func isSecretName(name string) bool { return secretNamePattern.MatchString(name) }

func isSecretValue(text string) bool { return secretValuePattern.MatchString(text) }

// isSecretOption reports whether a header or an option looks like a secret, by its name or by its value.
func isSecretOption(name, text string) bool {
	if text == "" || containsFold([]string{"true", "false"}, text) {
		return false
	}
	for _, word := range randomTextPattern.FindAllString(replacePlaceholders(text, func(string) string { return " " }), -1) {
		if strings.ContainsAny(word, "0123456789") {
			return true
		}
	}
	return isSecretName(name)
}

// extractVariables replaces each value below n that is secret, or that the job does not contain, with a variable. It returns n.
func (c *converter) extractVariables(n *node) *node {
	switch {
	case n == nil:
	case usersPathPattern.MatchString(n.path):
		c.replaceWithVariable(n, variable{description: "The lines of " + n.path + ".", valueType: stringListType, isSensitive: true})
	case n.kind == stringKind || n.kind == literalKind:
		c.extractScalar(n)
	case isSecretCollection(n):
		c.replaceWithVariable(n, variable{description: "The entries of " + n.path + ".", valueType: anyType, isSensitive: true})
	default:
		for _, child := range n.children {
			c.extractVariables(child)
		}
	}
	return n
}

// isSecretCollection reports whether n is a plugin's list or table of credentials, whose keys may be the secrets.
func isSecretCollection(n *node) bool {
	return freeFormPathPattern.MatchString(n.path) && len(n.children) > 0 && (secretCollectionPattern.MatchString(n.key) ||
		slices.ContainsFunc(n.children, func(child *node) bool { return isSecretOption("", child.key) }))
}

func (c *converter) extractScalar(n *node) {
	option := freeFormPathPattern.FindStringSubmatch(n.path)
	switch {
	case n.text == "" || c.variables.namesByPlaceholder[n.text] != "":
	case c.environmentNames[n.text] != "" && !filePathPattern.MatchString(n.path):
		n.text = c.declareEnvironmentVariable(c.environmentNames[n.text])
	case option == nil && filePathPattern.MatchString(n.path) && !strings.Contains(n.text, "-----BEGIN"):
		c.inlineFile(n)
	case isSecretValue(n.text) || secretPathPattern.MatchString(n.path) || option != nil && isSecretOption(option[1], n.text):
		c.replaceWithVariable(n, variable{description: "The value of " + n.path + ".", isSensitive: true})
	case loopbackAddressPattern.MatchString(n.text) && !detect.UsesHostNetwork(c.traefik.Group, c.traefik.Task):
		name := c.replaceWithVariable(n, variable{description: "The address that replaces the loopback address in " + n.path + "."})
		c.addFinding(accessControlPattern.MatchString(n.path), n.path, "it is a loopback address in the old task's network namespace, "+
			"such as a sidecar's upstream. Set var.%s to an address that the nodes reach, or use an ingress_service", name)
	default:
		n.text = c.extractMatcherValues(c.extractComputedParts(n), n.path)
	}
}

// replaceWithVariable returns the variable's name.
func (c *converter) replaceWithVariable(n *node, v variable) string {
	v.name = cmp.Or(v.name, toVariableName(n.path))
	n.kind, n.text, n.children = stringKind, c.variables.declare(v), nil
	return c.variables.namesByPlaceholder[n.text]
}

// extractComputedParts returns the text of n with a variable for each lookup. Two lookups in different secrets can have the same
// placeholder, so only environment variables are shared.
func (c *converter) extractComputedParts(n *node) string {
	return replacePlaceholders(n.text, func(placeholder string) string {
		if name := c.environmentNames[placeholder]; name != "" {
			return c.declareEnvironmentVariable(name)
		}
		if c.variables.namesByPlaceholder[placeholder] != "" {
			return placeholder
		}
		return c.variables.declare(variable{
			name: toVariableName(n.path), description: "What the job looks up at startup for " + n.path + ".", isSensitive: true,
		})
	})
}

// extractMatcherValues replaces the secrets that a rule compares a header or a query parameter with.
func (c *converter) extractMatcherValues(rule, path string) string {
	var result strings.Builder
	offset := 0
	for _, match := range matcherValuePattern.FindAllStringSubmatchIndex(rule, -1) {
		name := rule[match[2]:match[3]]
		start, end := max(match[4], match[6], match[8]), max(match[5], match[7], match[9]) // Only one of these groups matches.
		if value := rule[start:end]; c.variables.namesByPlaceholder[value] == "" && isSecretOption(name, value) {
			result.WriteString(rule[offset:start] + c.variables.declare(variable{
				name: toVariableName(path + "." + name), description: "The value of " + name + " in " + path + ".", isSensitive: true,
			}))
			offset = end
		}
	}
	return result.String() + rule[offset:]
}

// inlineFile replaces a file's name with its contents, because a pool does not have the old task's files.
func (c *converter) inlineFile(n *node) {
	contents, isKnown := c.readFile(n.text)
	isKey := secretPathPattern.MatchString(n.path)
	if isKnown && !isKey && strings.Contains(contents, "-----BEGIN CERTIFICATE") && !isSecretValue(contents) {
		n.text = contents
		return
	}
	v := variable{description: "The contents, in PEM, for " + n.path + ".", isSensitive: true}
	if fileNamePattern.MatchString(n.text) && document.IsKnown(n.text) {
		v.description, v.isShared = "The contents of the file "+n.text+".", true
	}
	name := c.replaceWithVariable(n, v)
	c.warn(n.path, "a pool does not have this file. Set var.%s to its contents, and again when they change", name)
}

// fileNamePattern excludes contents that are in no format that is recognized.
var fileNamePattern = regexp.MustCompile(`^[\w./-]{1,200}\.\w{2,4}$|^/[\w./-]{1,100}$`)

// readFile returns the output of the template that renders the file, if the job determines it.
func (c *converter) readFile(name string) (contents string, isKnown bool) {
	for _, file := range c.process.Files {
		if containsFold(file.Paths, "/"+strings.TrimPrefix(name, "/")) {
			rendered, err := c.renderTemplate(file.Text, file.LeftDelim, file.RightDelim)
			return rendered.Text, err == nil && !rendered.HasBranches && document.IsKnown(rendered.Text)
		}
	}
	return "", false
}

// genericKeyPattern matches the parts of a path that do not help to identify a setting.
var genericKeyPattern = regexp.MustCompile(`(?i)^(http|tcp|udp)\.\w+\.|^certificatesResolvers\.|\b(loadBalancer|plugin|headers|acme)\.|` +
	`custom(Request|Response)Headers\.|\[0\]|^tls\.stores\.default\.`)

func toVariableName(path string) string { return genericKeyPattern.ReplaceAllString(path, "") }
