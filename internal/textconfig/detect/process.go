package detect

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/editor"
)

// LoadProcess returns the arguments, environment and files of task as they will appear to the Traefik process.
func LoadProcess(g *api.TaskGroup, task *api.Task) editor.Process {
	p := editor.Process{
		Args: append(getLeadingArgs(task), jobspec.GetStrings(task.Config, "args")...),
		Env:  task.Env, Vars: buildTaskEnvironment(g, task), LegacyVersion: isOlderThan(g, task, 2, 11),
	}
	mounts := parseMounts(task)
	for _, t := range task.Templates {
		paths := listVisiblePaths(jobspec.Deref(t.DestPath), mounts)
		if !hasEmbeddedText(t) {
			p.ExternalPaths = append(p.ExternalPaths, paths...)
			continue
		}
		p.Files = append(p.Files, editor.File{
			Paths: paths, Text: *t.EmbeddedTmpl, LeftDelim: jobspec.Deref(t.LeftDelim), RightDelim: jobspec.Deref(t.RightDelim),
		})
	}
	for _, artifact := range task.Artifacts {
		p.ExternalPaths = append(p.ExternalPaths, listVisiblePaths(cmp.Or(jobspec.Deref(artifact.RelativeDest), "local"), mounts)...)
	}
	for _, volume := range task.VolumeMounts {
		p.ExternalPaths = append(p.ExternalPaths, path.Join("/", jobspec.Deref(volume.Destination)))
	}
	for _, m := range mounts {
		if !slices.ContainsFunc(task.Templates, func(t *api.Template) bool {
			return isWithinDirectory(resolveTaskPath(jobspec.Deref(t.DestPath)), m.source)
		}) {
			p.ExternalPaths = append(p.ExternalPaths, m.target)
		}
	}
	return p
}

func hasEmbeddedText(t *api.Template) bool { return jobspec.Deref(t.EmbeddedTmpl) != "" }

// StoreProcess writes the arguments and files of p back to the task from which [LoadProcess] read them.
func StoreProcess(task *api.Task, p editor.Process) error {
	leading := getLeadingArgs(task)
	if len(p.Args) < len(leading) || !slices.Equal(p.Args[:len(leading)], leading) {
		return errors.New("the flags to change are in its task's entrypoint or command, and not in args")
	}
	if args := p.Args[len(leading):]; !slices.Equal(args, jobspec.GetStrings(task.Config, "args")) {
		task.Config["args"] = args
		if len(args) == 0 {
			delete(task.Config, "args")
		}
	}

	files := p.Files
	mounts := parseMounts(task)
	task.Templates = slices.DeleteFunc(task.Templates, func(t *api.Template) bool {
		if !hasEmbeddedText(t) {
			return false
		}
		if len(files) == 0 || files[0].Paths[0] != listVisiblePaths(jobspec.Deref(t.DestPath), mounts)[0] {
			return true
		}
		t.EmbeddedTmpl = new(files[0].Text)
		files = files[1:]
		return false
	})
	for _, f := range files {
		task.Templates = append(task.Templates, &api.Template{
			DestPath: new(strings.TrimPrefix(f.Paths[0], "/")), EmbeddedTmpl: new(f.Text),
		})
	}
	return nil
}

// A mount maps source, a path in the task directory, to target, a path in the container.
type mount struct{ source, target string }

func parseMounts(task *api.Task) (mounts []mount) {
	add := func(source, target string) {
		if !path.IsAbs(source) { // An absolute source is a host path, which cannot contain a rendered template.
			source = resolveTaskPath(source)
		} else {
			source = ""
		}
		mounts = append(mounts, mount{source, resolveTaskPath(target)})
	}
	for _, volume := range jobspec.GetStrings(task.Config, "volumes") {
		if parts := strings.Split(volume, ":"); len(parts) > 1 {
			add(parts[0], parts[1])
		}
	}
	for _, key := range []string{"mount", "mounts"} {
		for _, fields := range getConfigBlocks(task.Config, key) {
			add(jobspec.GetString(fields, "source"), jobspec.GetString(fields, "target"))
		}
	}
	return mounts
}

// getConfigBlocks returns the blocks called name in a driver config. HCL encodes them as a list, and JSON may encode a
// single block as an object.
func getConfigBlocks(config map[string]any, name string) (result []map[string]any) {
	list, isList := config[name].([]any)
	if !isList {
		list = []any{config[name]}
	}
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			result = append(result, fields)
		}
	}
	return result
}

var taskDirReplacer = strings.NewReplacer("${NOMAD_TASK_DIR}", "/local", "${NOMAD_SECRETS_DIR}", "/secrets", "${NOMAD_ALLOC_DIR}", "/alloc")

// resolveTaskPath converts p to an absolute path whose root is the task directory.
func resolveTaskPath(p string) string { return path.Join("/", taskDirReplacer.Replace(p)) }

func isWithinDirectory(p, dir string) bool {
	return dir != "" && (p == dir || strings.HasPrefix(p, dir+"/"))
}

// listVisiblePaths returns every path at which the task can read destination: first the path in the task directory,
// then the path under each mount that contains it.
func listVisiblePaths(destination string, mounts []mount) []string {
	paths := []string{resolveTaskPath(destination)}
	for _, m := range mounts {
		if isWithinDirectory(paths[0], m.source) {
			paths = append(paths, path.Join(m.target, strings.TrimPrefix(paths[0], m.source)))
		}
	}
	return paths
}

// buildTaskEnvironment returns the environment variables of task whose values the job specification determines.
func buildTaskEnvironment(g *api.TaskGroup, task *api.Task) map[string]string {
	vars := map[string]string{"NOMAD_SECRETS_DIR": "/secrets", "NOMAD_ALLOC_DIR": "/alloc"}
	set := func(name, value string) { vars[name], vars[strings.ReplaceAll(name, "-", "_")] = value, value }
	for _, p := range jobspec.ListPorts(g) {
		if jobspec.GetTargetPort(p) > 0 {
			set("NOMAD_PORT_"+p.Label, strconv.Itoa(jobspec.GetTargetPort(p)))
			set("NOMAD_ALLOC_PORT_"+p.Label, strconv.Itoa(jobspec.GetTargetPort(p)))
		}
		if p.Value > 0 {
			set("NOMAD_HOST_PORT_"+p.Label, strconv.Itoa(p.Value))
		}
	}
	for _, s := range g.Services {
		for _, u := range jobspec.ListUpstreams(s) {
			ip := cmp.Or(u.LocalBindAddress, "127.0.0.1")
			port := strconv.Itoa(u.LocalBindPort)
			set("NOMAD_UPSTREAM_IP_"+u.DestinationName, ip)
			set("NOMAD_UPSTREAM_PORT_"+u.DestinationName, port)
			set("NOMAD_UPSTREAM_ADDR_"+u.DestinationName, ip+":"+port)
		}
	}
	for name, value := range collectDeclaredVariables(g, task) {
		set(name, value)
	}
	return vars
}
