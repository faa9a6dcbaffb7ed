package generate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/rules"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/detect"
)

// The defaults of a pool, which runs a plugin in addition to what the old Traefik ran.
const (
	defaultPoolCPU    = 250
	defaultPoolMemory = 256
)

// convertJob returns the attributes of the ingress_job, and sets the pool's resources and the issuers' environment.
func (c *converter) convertJob(pool *node, issuers []resource) *node {
	name := "ingress"
	if jobspec.Deref(c.Job.ID) == name {
		name = "ingress-pools"
	}
	job := c.setNamespace(newTable().set("name", newString(name)))
	if !slices.Equal(c.Job.Datacenters, []string{"*"}) {
		job.set("datacenters", newStringList(c.Job.Datacenters))
	}
	if nodePool := jobspec.Deref(c.Job.NodePool); nodePool != "" && nodePool != api.NodePoolDefault {
		job.set("node_pool", newString(nodePool))
	}
	if priority := jobspec.Deref(c.Job.Priority); priority != 0 && priority != api.JobDefaultPriority {
		job.set("priority", newInteger(priority))
	}
	if c.usesOnlyNomadServices() {
		job.set("service_provider", newString("nomad"))
	}
	job.set("constraints", c.convertConstraints())

	settings := c.convertProgram()
	if len(issuers) > 0 {
		delete(c.process.Env, "LEGO_CA_CERTIFICATES")
	}
	settings.set("env", c.convertEnvironment(issuers))
	c.convertJobSettings(settings)
	job.set("traefik", settings.omitIfEmpty())

	resources := jobspec.Deref(c.traefik.Task.Resources)
	if cpu := jobspec.Deref(resources.CPU); cpu > defaultPoolCPU {
		pool.insertBeforeTables("cpu", newInteger(cpu))
	}
	if memory := max(jobspec.Deref(resources.MemoryMB), jobspec.Deref(resources.MemoryMaxMB)); memory > defaultPoolMemory {
		pool.insertBeforeTables("memory", newInteger(memory))
	}
	c.reportTaskSettings()
	c.reportOtherTasks()
	return job
}

// usesOnlyNomadServices reports whether the old job uses Nomad's registry, and has no sign of Consul.
func (c *converter) usesOnlyNomadServices() bool {
	services := jobspec.ListServices(c.traefik.Group)
	usesConsul := c.findCatalog(rules.ConsulProvider) != nil || c.static.find("providers", "consul") != nil ||
		slices.ContainsFunc(services, func(s *api.Service) bool { return s.Provider != "nomad" })
	return !usesConsul && (len(services) > 0 || c.findCatalog(rules.NomadProvider) != nil)
}

// implicitConstraintPattern matches the attributes that Nomad constrains for features of the old job.
var implicitConstraintPattern = regexp.MustCompile(
	`^\$\{attr\.((consul|vault)\.([\w-]+\.)?version|plugins\.cni\.version\..*|nomad\.(service_discovery|bridge\..*)|os\.signals)\}$`)

func (c *converter) convertConstraints() *node {
	list := &node{kind: listKind}
	for _, constraint := range slices.Concat(c.Job.Constraints, c.traefik.Group.Constraints, c.traefik.Task.Constraints) {
		switch {
		case constraint.Operand == api.ConstraintDistinctHosts || implicitConstraintPattern.MatchString(constraint.LTarget):
		case constraint.Operand == api.ConstraintDistinctProperty:
			c.warn("constraint on "+constraint.LTarget, "it is not carried over: a pool runs on every eligible node")
		default:
			item := newTable().set("attribute", newString(constraint.LTarget))
			if operator := cmp.Or(constraint.Operand, "="); operator != "=" {
				item.set("operator", newString(operator))
			}
			if constraint.RTarget != "" {
				item.set("value", newString(constraint.RTarget))
			}
			list.children = append(list.children, item)
		}
	}
	if jobspec.Deref(c.Job.Type) != api.JobTypeSystem {
		c.warn("job", "it is not a system job, and a pool runs on every eligible node. Set constraints to select the nodes")
	}
	return list.omitIfEmpty()
}

// traefik3ImagePattern matches an image whose tag is that of Traefik 3.
var traefik3ImagePattern = regexp.MustCompile(`traefik(:(v?3([.-][\w.-]*)?|latest))?(@sha256:\w+)?$`)

// convertProgram returns the driver, with the image or command if a pool can run it.
func (c *converter) convertProgram() *node {
	settings := newTable()
	task, program := c.traefik.Task, c.traefik.Program
	if !slices.Contains([]string{"docker", "podman", "exec", "raw_exec"}, task.Driver) {
		c.warn("driver "+task.Driver, "a pool does not support it. The output uses docker")
		return settings
	}
	if task.Driver != "docker" {
		settings.set("driver", newString(task.Driver))
	}
	isContainer := jobspec.IsContainerDriver(task.Driver)
	switch {
	case c.isTraefik2():
		c.warn("Traefik 2", "a pool needs Traefik 3, so the output has the default image or command, with Traefik 2's rule syntax")
	case isContainer && traefik3ImagePattern.MatchString(program):
		settings.set("image", newString(program))
	case !isContainer && program != "" && len(task.Artifacts) == 0:
		settings.set("command", newString(program))
	default:
		c.warn("image or command", "it is not carried over, because its version is unknown or it comes from an artifact. If it is "+
			"Traefik 2, set core.defaultRuleSyntax to v2 in the pool's static_config")
	}
	return settings
}

// convertedDriverKeys are the keys of the driver's config that the conversion reads.
var convertedDriverKeys = []string{"image", "command", "entrypoint", "args", "network_mode", "host_network", "ports"}

func (c *converter) reportTaskSettings() {
	task := c.traefik.Task
	for _, key := range slices.Sorted(maps.Keys(task.Config)) {
		switch {
		case slices.Contains(convertedDriverKeys, key):
		case slices.Contains([]string{"volumes", "mount", "mounts"}, key):
			c.warn("config."+key, "it is not carried over. The output has the settings of the templates that Traefik reads")
		default:
			c.warn("config."+key, "it is not carried over. See traefik.driver_config")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.traefik.Group.Volumes)) {
		c.warn("volume "+name, "it is not carried over, so it no longer selects the nodes")
	}
	if len(task.Artifacts) > 0 {
		c.warn("artifact", "the task's artifacts are not carried over")
	}
	if task.User != "" {
		c.warn("user", "it is not carried over, so Traefik runs as the driver's default user")
	}
}

var middlewareTagPattern = regexp.MustCompile(`(?i)\.(http|tcp)\.middlewares\.`)

// reportOtherTasks lists the tasks and tags that end when the old job stops.
func (c *converter) reportOtherTasks() {
	for _, group := range c.Job.TaskGroups {
		groupName := jobspec.Deref(group.Name)
		for _, task := range group.Tasks {
			switch subject := "task " + groupName + "/" + task.Name; {
			case task == c.traefik.Task || strings.HasPrefix(task.Kind, "connect-proxy:"):
			case group != c.traefik.Group && task == detect.FindTraefikTask(group):
				c.addFinding(c.Group == "", subject, "it runs another Traefik, which is not read. Convert it with --group")
			default:
				c.warn(subject, "it is not carried over. Move it to another job before you stop this one")
			}
		}
		for _, service := range jobspec.ListServices(group) {
			if slices.ContainsFunc(service.Tags, middlewareTagPattern.MatchString) {
				c.flagAccessControl("service "+service.Name,
					"its tags define middlewares, which end with this job. Move them to dynamic_config")
			} else if service.Name != "" {
				c.warn("service "+service.Name, "its registration and its tags end with this job")
			}
		}
	}
}
