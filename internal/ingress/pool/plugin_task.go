package pool

import (
	"maps"
	"path"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// secretsMB fits acme.MaxCertificates certificates of any key type, which have 4 to 12 kB each. Nomad before 1.9 ignores it
// and allocates 1 MB.
const secretsMB = 16

// configureTask makes the pool's task run Traefik with the plugin.
func (p Pool) configureTask(found components, r Runtime) {
	task := found.task
	task.Resources = p.buildResources()
	task.Resources.SecretsMB = new(min(secretsMB, p.Memory)) // Nomad rejects more than the memory.
	task.KillTimeout = new(p.ShutdownDelay + r.Drain + killMargin)

	config := traefik.Task{
		Variable: jobspec.GetAttachmentLocation(found.group).Path, SpecID: `{{ env "NOMAD_META_` + metaSpecID + `" }}`,
		DynamicConfig: DynamicConfigPath(r.Job, *found.group.Name),
		Secrets:       "/proc/self/cwd/secrets", AbortOnPluginFailure: r.CanAbortOnPluginFailure,
	}
	if jobspec.IsContainerDriver(task.Driver) {
		config.Secrets = "/secrets"
	}
	if p.Direct && found.identity.Connect != nil {
		config.Identity = p.ConsulService
	}
	if p.HTTPSPort != 0 {
		config.Certificates, config.Pool, config.Requests = certificate.Prefix(r.Job), p.Name, certificate.RequestPath(r.Job, p.Name)
	}
	t := p.Traefik()
	t.LogLevel, t.AccessLog, t.AdminPort, t.Drain = r.LogLevel, r.AccessLog, r.AdminPort, r.Drain
	InstallPlugin(task, p.Static.Apply(traefik.PatchStatic(t.RenderStatic(config), r.Static)), plugin.Files())
}

// InstallPlugin makes task run Traefik with the static configuration static and the plugin source files, and gives it access to
// Nomad's API.
func InstallPlugin(task *api.Task, static string, files map[string]string) {
	task.Identity = &api.WorkloadIdentity{Env: true, File: true}
	task.Config["args"] = []string{"--configFile=${NOMAD_TASK_DIR}/" + staticFile}
	if jobspec.IsContainerDriver(task.Driver) {
		task.Config[getWorkDirKey(task.Driver)] = "/local"
	}
	staticTemplate := &api.Template{DestPath: new("local/" + staticFile), EmbeddedTmpl: &static, ChangeMode: new(changeModeNoop)}
	task.Templates = append([]*api.Template{staticTemplate}, buildPluginTemplates(task, files)...)
}

func getWorkDirKey(driver string) string {
	if driver == "podman" {
		return "working_dir"
	}
	return "work_dir"
}

// buildPluginTemplates returns the templates that write the plugin's source below Traefik's working directory. For a
// non-container driver that is the task directory's root, which Nomad before 1.9 cannot override. A container mounts
// only its subdirectories.
func buildPluginTemplates(task *api.Task, files map[string]string) (templates []*api.Template) {
	dir := ""
	if jobspec.IsContainerDriver(task.Driver) {
		dir = "local"
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		templates = append(templates, &api.Template{
			DestPath: new(path.Join(dir, name)), EmbeddedTmpl: new(files[name]), ChangeMode: new(changeModeNoop),
			LeftDelim: new("<%"), RightDelim: new("%>"), // Go source contains the default delimiters.
		})
	}
	return templates
}
