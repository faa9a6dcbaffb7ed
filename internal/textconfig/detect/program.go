package detect

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// FindTraefikTask returns the task of g with the highest positive score from scoreTraefikTask, or nil.
func FindTraefikTask(g *api.TaskGroup) *api.Task {
	var best *api.Task
	bestScore := 0
	for _, task := range g.Tasks {
		if score := scoreTraefikTask(task); score > bestScore {
			best, bestScore = task, score
		}
	}
	return best
}

func scoreTraefikTask(task *api.Task) (score int) {
	isProxy := task.Kind != "" && !strings.HasPrefix(task.Kind, "connect-native:")
	if isProxy || task.Lifecycle != nil && !task.Lifecycle.Sidecar {
		return 0
	}
	for weight, name := range []string{task.Name, getProgramName(task)} {
		if name = strings.ToLower(name); name == "traefik" {
			score += 3 + weight
		} else if strings.Contains(name, "traefik") {
			score++
		}
	}
	isTraefikFile := func(t *api.Template) bool { return traefikSettingPattern.MatchString(jobspec.Deref(t.DestPath)) }
	// A custom image may have any name, so also check the flags and template destinations.
	if slices.ContainsFunc(jobspec.GetStrings(task.Config, "args"), traefikSettingPattern.MatchString) ||
		slices.ContainsFunc(task.Templates, isTraefikFile) {
		score += 2
	}
	return score
}

// traefikSettingPattern matches a flag or file name that is specific to Traefik.
var traefikSettingPattern = regexp.MustCompile(`(?i)^--entrypoints\.|(^|[/=])traefik\.(toml|ya?ml)$`)

// getProgramName returns the base name of the task's image or command, without tag or digest.
func getProgramName(task *api.Task) string {
	program := path.Base(cmp.Or(jobspec.GetString(task.Config, "image"), resolveCommand(task)))
	program, _, _ = strings.Cut(strings.ReplaceAll(program, "@", ":"), ":")
	return program
}

var (
	wrapperCommands          = []string{"sh", "bash", "dash", "ash", "env", "sudo"}
	traefikInvocationPattern = regexp.MustCompile(`(?m)(?:^|[\s"';&])((?:[^\s"';&=]*/)?traefik)["']?(?:[ \t]+(?:[-\\]|"\$@")|[ \t]*$)`)
)

// resolveCommand returns the executable that task runs on the host. If the command is a shell or a templated script, it
// returns the last traefik executable that the script invokes, or "" if there is none.
func resolveCommand(task *api.Task) string {
	command := jobspec.GetString(task.Config, "command")
	script := strings.Join(jobspec.GetStrings(task.Config, "args"), " ")
	isWrapped := slices.Contains(wrapperCommands, path.Base(command))
	for _, arg := range append(jobspec.GetStrings(task.Config, "args"), command) {
		t := jobspec.FindFirst(task.Templates, func(t *api.Template) bool {
			return resolveTaskPath(jobspec.Deref(t.DestPath)) == resolveTaskPath(arg)
		})
		if t != nil && (isWrapped || arg == command) {
			script = jobspec.Deref(t.EmbeddedTmpl)
			isWrapped = true
		}
	}
	if !isWrapped {
		return command
	}
	if matches := traefikInvocationPattern.FindAllStringSubmatch(script, -1); matches != nil {
		return matches[len(matches)-1][1]
	}
	return ""
}

// getLeadingArgs returns the flags in the container's entrypoint and command, which precede its args.
func getLeadingArgs(task *api.Task) []string {
	argv := jobspec.GetStrings(task.Config, "entrypoint")
	if command := jobspec.GetString(task.Config, "command"); command != "" {
		argv = append(argv, command)
	}
	if i := slices.IndexFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, "-") }); i >= 0 {
		return argv[i:]
	}
	return nil
}

// collectDeclaredVariables returns the variables from the meta blocks of g and task and the env block of task. They are
// undefined in other groups.
func collectDeclaredVariables(g *api.TaskGroup, task *api.Task) map[string]string {
	vars := map[string]string{}
	for _, meta := range []map[string]string{g.Meta, task.Meta} {
		for key, value := range meta {
			vars["NOMAD_META_"+key], vars["NOMAD_META_"+strings.ToUpper(key)] = value, value
		}
	}
	maps.Copy(vars, task.Env)
	return vars
}

var variableReferencePattern = regexp.MustCompile(`\$\{([^}]*)\}`)

// maxExpansionBytes limits the bytes that variable expansion adds to one string, because a short string can reference a
// long variable many times.
const maxExpansionBytes = 128 << 10

// expandVariables replaces each ${NAME} in text that is defined in vars, up to maxExpansionBytes. It leaves other
// references for Nomad to interpolate.
func expandVariables(text string, vars map[string]string) string {
	addedBytes := 0
	return variableReferencePattern.ReplaceAllStringFunc(text, func(ref string) string {
		value := vars[ref[2:len(ref)-1]]
		if addedBytes += len(value); value == "" || addedBytes > maxExpansionBytes {
			return ref
		}
		return value
	})
}

// nomadVariablePattern matches the variables that Nomad defines for every task.
var nomadVariablePattern = regexp.MustCompile(`^(attr\.|meta\.|node\.|NOMAD_)`)

// expandPortable expands vars in text for use in another group. It returns "" if the result references a variable that
// only a template defines.
func expandPortable(text string, vars map[string]string) string {
	text = expandVariables(text, vars)
	for _, ref := range variableReferencePattern.FindAllStringSubmatch(text, -1) {
		if !nomadVariablePattern.MatchString(ref[1]) {
			return ""
		}
	}
	return text
}

var versionPattern = regexp.MustCompile(`traefik[:_-]v?(?:([1-9])\.(\d+)|(1)(?:-alpine)?(?:$|[ @]))`)

// A Version is a release series of Traefik.
type Version struct{ Major, Minor int }

// IsBefore reports whether v is below major.minor.
func (v Version) IsBefore(major, minor int) bool {
	return slices.Compare([]int{v.Major, v.Minor}, []int{major, minor}) < 0
}

// FindVersion returns the Traefik version that the task's image, command or artifact source contains, and false if they have none.
func FindVersion(g *api.TaskGroup, task *api.Task) (v Version, isKnown bool) {
	names := []string{jobspec.GetString(task.Config, "image"), jobspec.GetString(task.Config, "command")}
	for _, artifact := range task.Artifacts {
		names = append(names, jobspec.Deref(artifact.GetterSource))
	}
	match := versionPattern.FindStringSubmatch(expandVariables(strings.Join(names, " "), collectDeclaredVariables(g, task)))
	if match == nil {
		return v, false
	}
	v.Major, _ = strconv.Atoi(match[1] + match[3])
	v.Minor, _ = strconv.Atoi(match[2])
	return v, true
}

// isOlderThan reports whether the task is known to run a Traefik below major.minor.
func isOlderThan(g *api.TaskGroup, task *api.Task, major, minor int) bool {
	v, isKnown := FindVersion(g, task)
	return isKnown && v.IsBefore(major, minor)
}

var builtinProxyPattern = regexp.MustCompile(`(\S*)\s+connect\s+proxy\b`)

// FindBuiltinProxyCommand returns the executable with which task runs Consul's built-in proxy. command is "" if the
// image's ENTRYPOINT supplies it, and ok is false if task does not run that proxy.
func FindBuiltinProxyCommand(task *api.SidecarTask) (command string, ok bool) {
	if task == nil {
		return "", false
	}
	argv := slices.Concat(
		jobspec.GetStrings(task.Config, "entrypoint"),
		[]string{jobspec.GetString(task.Config, "command")},
		jobspec.GetStrings(task.Config, "args"),
	)
	if match := builtinProxyPattern.FindStringSubmatch(strings.Join(argv, " ")); match != nil {
		return strings.Trim(match[1], `"'`), true
	}
	return "", false
}

// ResolveProgram returns the image or command of task in a form that is valid in another group, or "" if it references
// a variable that only a template defines.
func ResolveProgram(g *api.TaskGroup, task *api.Task) string {
	if jobspec.IsContainerDriver(task.Driver) {
		return expandPortable(jobspec.GetString(task.Config, "image"), collectDeclaredVariables(g, task))
	}
	return expandPortable(resolveCommand(task), collectDeclaredVariables(g, task))
}
