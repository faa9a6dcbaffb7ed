package detect

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// An UnmanagedTraefik is the Traefik task of an unmanaged group from which managed groups inherit settings. All
// inherited settings come from this one task. Its methods return copies.
type UnmanagedTraefik struct {
	Group *api.TaskGroup
	Task  *api.Task
	// Compatible is true if managed groups can run the same image or command. It is false for Traefik 1, which has no
	// TCP routers, and for Traefik Enterprise, which is configured by a controller.
	Compatible bool
	// Program is the image or command. It is "" if Compatible is false or the value depends on a template.
	Program string
}

// FindUnmanagedTraefik returns the Traefik task of groups, or nil if there is none. It prefers a group with a count
// above 0, then a group with a sidecar.
func FindUnmanagedTraefik(groups []*api.TaskGroup) *UnmanagedTraefik {
	rank := func(g *api.TaskGroup) (rank int) {
		if !jobspec.IsScaledToZero(g) {
			rank += 2
		}
		if slices.ContainsFunc(g.Services, jobspec.HasSidecar) {
			rank++
		}
		return rank
	}
	var best *UnmanagedTraefik
	for _, g := range groups {
		if task := FindTraefikTask(g); task != nil && (best == nil || rank(g) > rank(best.Group)) {
			best = &UnmanagedTraefik{Group: g, Task: task}
		}
	}
	if best == nil {
		return nil
	}
	best.Compatible = !isTraefik1(best.Group, best.Task) && !strings.Contains(getProgramName(best.Task), "traefikee")
	if best.Compatible {
		best.Program = ResolveProgram(best.Group, best.Task)
	}
	return best
}

func isTraefik1(g *api.TaskGroup, task *api.Task) bool {
	return isOlderThan(g, task, 2, 0) || editor.IsTraefik1Config(LoadProcess(g, task))
}

// CopyPlacement copies the count, Consul block, placement rules and shutdown delays of u to the new group g and its
// Traefik task.
func (u *UnmanagedTraefik) CopyPlacement(g *api.TaskGroup, task *api.Task) {
	sourceGroup := jobspec.Clone(u.Group)
	sourceTask := jobspec.Clone(u.Task)
	g.Count = new(max(1, jobspec.Deref(sourceGroup.Count)))
	g.Consul = sourceGroup.Consul
	g.Spreads = sourceGroup.Spreads
	g.Constraints = slices.Concat(sourceGroup.Constraints, sourceTask.Constraints)
	g.Affinities = slices.Concat(sourceGroup.Affinities, sourceTask.Affinities)
	g.ShutdownDelay = sourceGroup.ShutdownDelay
	task.ShutdownDelay = sourceTask.ShutdownDelay
	// Many jobs select their nodes by requesting a host volume. The new task does not mount these volumes.
	maps.DeleteFunc(sourceGroup.Volumes, func(_ string, v *api.VolumeRequest) bool { return !isPlacementOnly(v) })
	g.Volumes = sourceGroup.Volumes
	// An inherited memory reservation may be insufficient without the matching memory_max.
	if resources := jobspec.Deref(sourceTask.Resources); u.Compatible && jobspec.Deref(resources.MemoryMB) == *task.Resources.MemoryMB {
		task.Resources.MemoryMaxMB = resources.MemoryMaxMB
	}
}

// isPlacementOnly reports whether the volume request v only constrains placement and claims no exclusive access.
func isPlacementOnly(v *api.VolumeRequest) bool {
	return v.Type == "host" && !v.Sticky && v.AccessMode != string(api.HostVolumeAccessModeSingleNodeSingleWriter)
}

// CopyUserAndArtifacts copies the user and artifacts of u.Task to task if both use the same non-container driver.
// Otherwise it clears them. Artifacts are copied only if u.Compatible is true.
func (u *UnmanagedTraefik) CopyUserAndArtifacts(task *api.Task) {
	task.User = ""
	task.Artifacts = nil
	if task.Driver != u.Task.Driver || jobspec.IsContainerDriver(task.Driver) {
		return
	}
	if task.User = u.Task.User; !u.Compatible {
		return
	}
	vars := collectDeclaredVariables(u.Group, u.Task)
	task.Artifacts = jobspec.Clone(u.Task.Artifacts)
	for _, artifact := range task.Artifacts {
		artifact.GetterSource = new(expandVariables(jobspec.Deref(artifact.GetterSource), vars))
		for _, values := range []map[string]string{artifact.GetterOptions, artifact.GetterHeaders} {
			for key, value := range values {
				values[key] = expandVariables(value, vars)
			}
		}
	}
}

// inheritedConfigKeys are the driver config keys for sandboxing and logging.
var inheritedConfigKeys = []string{"cap_add", "cap_drop", "logging", "readonly_rootfs", "security_opt"}

// InheritDriverConfig returns the driver config that a task with the given driver and program inherits from u.Task.
func (u *UnmanagedTraefik) InheritDriverConfig(driver, program string) patch.Object {
	if driver != u.Task.Driver {
		return patch.Object{}
	}
	keys := inheritedConfigKeys
	if u.hasCredentialsFor(program) {
		keys = slices.Concat(keys, registryAuthKeys)
	}
	config := u.copyPortableConfig(keys)
	sourceConfig := u.Task.Config
	sameRepository := jobspec.IsContainerDriver(driver) && trimTagAndDigest(program) == trimTagAndDigest(u.Program)
	// A custom image may define no ENTRYPOINT, so copy an explicit path to the traefik binary.
	entrypoint := jobspec.GetStrings(sourceConfig, "entrypoint")
	if sameRepository && len(entrypoint) > 0 && path.Base(entrypoint[0]) == "traefik" {
		config["entrypoint"] = entrypoint[:1]
	} else if command := jobspec.GetString(sourceConfig, "command"); sameRepository && path.Base(command) == "traefik" {
		config["command"] = command
	}
	return config
}

// copyPortableConfig copies keys from the driver config of u.Task, with variables expanded. It omits a key whose value
// references a variable that another group would not have.
func (u *UnmanagedTraefik) copyPortableConfig(keys []string) patch.Object {
	config := patch.Object{}
	sourceConfig := jobspec.Clone(u.Task.Config)
	vars := collectDeclaredVariables(u.Group, u.Task)
	for _, key := range keys {
		resolved := sourceConfig[key] != nil
		copied := patch.MapValues(patch.Object{key: sourceConfig[key]}, func(value any) any {
			text, ok := value.(string)
			if !ok || text == "" {
				return value
			}
			text = expandPortable(text, vars)
			resolved = resolved && text != ""
			return text
		})
		if resolved { // Nomad fails a task whose config references an undefined variable.
			config[key] = copied[key]
		}
	}

	return config
}

func trimTagAndDigest(image string) string {
	image, _, _ = strings.Cut(image, "@")
	dir, name := path.Split(image)
	name, _, _ = strings.Cut(name, ":")
	return dir + name
}

// CanBindPrivilegedPorts reports whether task retains CAP_NET_BIND_SERVICE, which ports below 1024 require.
func CanBindPrivilegedPorts(task *api.Task) bool {
	listsCapability := func(key string) bool {
		return slices.ContainsFunc(jobspec.GetStrings(task.Config, key), func(name string) bool {
			name = strings.TrimPrefix(strings.ToLower(name), "cap_")
			return name == "all" || name == "net_bind_service"
		})
	}
	return !listsCapability("cap_drop") || listsCapability("cap_add")
}
