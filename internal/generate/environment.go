package generate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

var (
	assignmentPattern = regexp.MustCompile(`^(?:export\s+)?([A-Za-z_][\w.-]*)\s*=\s*(?:"(.*)"|'(.*)'|(.*?))(?:\s+#.*)?$`)
	// secretSuffixPattern matches a TRAEFIK_ variable that holds a secret.
	secretSuffixPattern = regexp.MustCompile(`(?i)(password|token|secret|hmacEncoded|key|users)$`)
	// runtimeVariablePattern matches the variables that configure the Go runtime or its libraries.
	runtimeVariablePattern = regexp.MustCompile(`(?i)^(TZ|GO(GC|MAXPROCS|MEMLIMIT|DEBUG)|(HTTPS?|NO)_PROXY)$`)
	// publicVariablePattern matches the options of a DNS provider that are not credentials.
	publicVariablePattern = regexp.MustCompile(`(?i)^(LEGO_(DISABLE_CNAME_SUPPORT|CA_SYSTEM_CERT_POOL)|EXEC_PATH)$|` +
		`_(REGION|NAMESERVER|TIMEOUT|INTERVAL|TTL|ALGORITHM|MODE)$`)
	// clusterVariablePattern matches the variables that a pool sets itself, or that refer to the old task's files.
	clusterVariablePattern = regexp.MustCompile(`(?i)^(NOMAD_|CONSUL_|VAULT_|SSL_CERT_|HOME$|PATH$|XDG_)|_FILE$`)
)

func isTraefikVariable(name string) bool { return strings.HasPrefix(strings.ToUpper(name), "TRAEFIK_") }

// readEnvironment adds the variables of env templates to c.process. It replaces each secret with a placeholder, so that no
// setting can contain its value.
func (c *converter) readEnvironment() {
	c.environmentNames = map[string]string{}
	c.process.Env = map[string]string{}
	for name, value := range c.process.Vars {
		if strings.HasPrefix(name, "NOMAD_META_") && isSecretName(name) || isSecretVariable(name, value) {
			c.process.Vars[name] = document.NewPlaceholder(name)
		}
	}
	for name, value := range c.traefik.Task.Env {
		c.defineVariable(name, value)
	}
	for _, template := range c.traefik.Task.Templates {
		if jobspec.Deref(template.Envvars) {
			c.readEnvironmentTemplate(template)
		}
	}
}

func (c *converter) readEnvironmentTemplate(template *api.Template) {
	rendered, err := c.renderTemplate(jobspec.Deref(template.EmbeddedTmpl),
		jobspec.Deref(template.LeftDelim), jobspec.Deref(template.RightDelim))
	isComplete := err == nil && !rendered.HasOmissions && jobspec.Deref(template.EmbeddedTmpl) != ""
	for line := range strings.Lines(rendered.Text) {
		line = strings.TrimSpace(line)
		match := assignmentPattern.FindStringSubmatch(line)
		switch {
		case match == nil:
			isComplete = isComplete && (line == "" || line[0] == '#')
		case rendered.HasBranches:
			c.defineVariable(match[1], document.NewPlaceholder(match[1]))
		default:
			c.defineVariable(match[1], match[2]+match[3]+match[4])
		}
	}
	if !isComplete {
		c.flagAccessControl("template "+jobspec.Deref(template.DestPath),
			"it sets environment variables that cannot be read, and that may configure Traefik")
	}
}

func (c *converter) renderTemplate(text, leftDelimiter, rightDelimiter string) (document.RenderedText, error) {
	return document.Render(text, c.lookupVariable, document.Delimiters{
		Left: cmp.Or(leftDelimiter, document.DefaultDelimiters.Left), Right: cmp.Or(rightDelimiter, document.DefaultDelimiters.Right),
	})
}

func (c *converter) lookupVariable(name string) (string, bool) {
	if value, ok := c.process.Env[name]; ok {
		return value, true
	}
	value, ok := c.process.Vars[name]
	return value, ok
}

func (c *converter) defineVariable(name, value string) {
	if isSecretVariable(name, value) || !isTraefikVariable(name) && !document.IsKnown(value) {
		value = document.NewPlaceholder("environment variable " + name)
		c.environmentNames[value] = name
	}
	c.process.Env[name] = value
}

func isSecretVariable(name, value string) bool {
	if isTraefikVariable(name) {
		return secretSuffixPattern.MatchString(name) // The other parts of the name are Traefik's keys.
	}
	return !strings.HasPrefix(name, "NOMAD_") && isSecretName(name) && !publicVariablePattern.MatchString(name) || isSecretValue(value)
}

// convertEnvironment returns the env of the job's Traefik, and sets that of each issuer that has a DNS provider.
func (c *converter) convertEnvironment(issuers []resource) *node {
	issuers = slices.DeleteFunc(slices.Clone(issuers), func(r resource) bool { return r.attributes.find("dns") == nil })
	traefikEnv, issuerEnv := newTable(), newTable()
	image := jobspec.GetString(c.traefik.Task.Config, "image")
	for _, name := range slices.Sorted(maps.Keys(c.process.Env)) {
		switch {
		case isTraefikVariable(name) || strings.Contains(image, "${"+name+"}"):
		case !document.IsKnown(name):
			c.flagAccessControl("environment variable "+name, "a template computes its name, so it is omitted")
		case clusterVariablePattern.MatchString(name):
			c.warn("environment variable "+name, "it is not carried over, because it describes the old task's files or connections")
		case runtimeVariablePattern.MatchString(name):
			traefikEnv.set(name, c.convertVariable(name))
		case len(issuers) > 0:
			issuerEnv.set(name, c.convertVariable(name))
		case !c.isInterpolated(name):
			traefikEnv.set(name, c.convertVariable(name))
		}
	}
	for _, issuer := range issuers {
		issuer.attributes.set("env", issuerEnv.omitIfEmpty())
		if len(issuerEnv.children) == 0 {
			c.warn("ingress_acme_issuer."+issuer.name, "the job's environment has no credentials for its DNS provider. Set env")
		}
	}
	return traefikEnv.omitIfEmpty()
}

// convertVariable treats every value as a secret unless the name is known not to hold one.
func (c *converter) convertVariable(name string) *node {
	value := c.process.Env[name]
	if document.IsKnown(value) && (runtimeVariablePattern.MatchString(name) || publicVariablePattern.MatchString(name)) {
		return newString(value)
	}
	return newString(c.declareEnvironmentVariable(name))
}

func (c *converter) declareEnvironmentVariable(name string) string {
	return c.variables.declare(variable{
		name: name, description: "The environment variable " + name + ".", isSensitive: true, isShared: true,
	})
}

// isInterpolated reports whether a flag or a template reads the environment variable, so that the output has its value.
func (c *converter) isInterpolated(name string) bool {
	return slices.ContainsFunc(c.process.Args, func(arg string) bool { return strings.Contains(arg, "${"+name+"}") }) ||
		slices.ContainsFunc(c.process.Files, func(file editor.File) bool { return strings.Contains(file.Text, `env "`+name+`"`) })
}
