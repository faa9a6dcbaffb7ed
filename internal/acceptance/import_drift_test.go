package acceptance

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// assertChanges fails the test unless result.Changes equals expected.
func assertChanges(t *testing.T, result tf.Result, expected ...string) {
	t.Helper()
	if !slices.Equal(result.Changes, expected) {
		t.Errorf("got planned changes %q, expected %q", result.Changes, expected)
	}
}

func TestAccImport_DriftIsDetectedAndRepaired(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	servicePorts := map[string]int{"port": 3000, "upstream": 3010, "entrypoint": 3020, "router": 3030, "intact": 3040}
	u := unmanagedJob{servicePorts: servicePorts}.registerJob(t, c)
	var config strings.Builder
	for name := range servicePorts {
		config.WriteString(u.formatImportBlock(name) + u.formatService(name, "wait = false"))
	}
	w := c.NewWorkspace().Write(config.String())
	w.Apply()
	before := w.State()

	tables := regexp.MustCompile(`\[(entryPoints\.entrypoint|tcp\.routers\.router)\](\s+\w+ += .*)+`)
	u.editOutOfBand(func(g *nomad.TaskGroup) {
		network := g.Networks[0]
		network.ReservedPorts = slices.DeleteFunc(network.ReservedPorts, func(p nomad.Port) bool { return p.Label == "port" })
		for _, s := range g.Services {
			switch s.Name {
			case "traefik-port":
				s.PortLabel = "metrics" // Nomad rejects a service whose port label is undefined.
			case "traefik-upstream":
				s.Connect.SidecarService.Proxy.Upstreams = nil
			}
		}
		for _, template := range findTraefikTask(g).Templates {
			*template.EmbeddedTmpl = tables.ReplaceAllString(*template.EmbeddedTmpl, "")
		}
	})
	assertChanges(t, w.Apply(),
		"update ingress_service.entrypoint", "update ingress_service.port",
		"update ingress_service.router", "update ingress_service.upstream")
	w.RequireEmptyPlan()
	for address, resource := range w.State() {
		assertStateValues(t, resource.AttributeValues, before[address].AttributeValues)
	}
}

func TestAccImport_UnmanagedEditsAndJobspecRerun(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{edits: []string{`"raw_exec"`, `"docker"`, `command = "TRAEFIK"`, `image = "traefik:v3.0"`}}.registerJob(t, c)
	formatConfig := func(port int) string {
		return u.formatImportBlock("api") + u.formatService("api", "wait = false", fmt.Sprint("port = ", port)) +
			u.formatService("alone", "wait = false") + u.formatService("guest", "wait = false", `group = "traefik"`)
	}
	w := c.NewWorkspace().Write(formatConfig(4000))
	w.Apply()

	u.replaceInInspectedJob("traefik:v3.0", "traefik:v3.1")
	w.RequireEmptyPlan()
	w.Write(formatConfig(4100)).Apply()
	if image := findTraefikTask(u.getGroup()).Config["image"]; image != "traefik:v3.1" {
		t.Errorf("got image %v after the provider's write, expected traefik:v3.1", image)
	}

	before := w.State()
	u.registerJob(t, c)
	assertChanges(t, w.Apply(), "create ingress_service.alone", "create ingress_service.guest", "update ingress_service.api")
	for address, resource := range w.State() {
		assertStateValues(t, resource.AttributeValues, before[address].AttributeValues)
	}
}

func TestAccImport_RouterWithoutEntrypointWarning(t *testing.T) {
	t.Parallel()
	c := controlPlane.Get(t)
	u := unmanagedJob{edits: []string{`[tcp.services]`,
		"[http.routers.everywhere]\nrule = \"Path(`/`)\"\nservice = \"api@internal\"\n[tcp.services]"}}.registerJob(t, c)
	warnings := c.NewWorkspace().Write(u.formatService("guest", `group = "traefik"`) + u.formatService("alone")).Plan().Warnings
	assertAnyDiagnostic(t, warnings, "Router will answer on the new port", "everywhere")
	for _, d := range warnings {
		if d.Address == "ingress_service.alone" && d.Summary != "Destination not found" {
			t.Errorf("got an unexpected warning for the service in a dedicated group: %s", d)
		}
	}
}

func TestAccImport_UneditableGroupIsRejected(t *testing.T) {
	t.Parallel()
	for cause, edits := range map[string][]string{
		"host networking": {`mode = "bridge"`, "", "for_each = var.exposed\n      content {\n        name",
			"for_each = {}\ncontent {\nname"},
		"Consul KV": {"[global]", `{{ key "traefik/more" }}` + "\n[global]"},
		"artifact": {`args    = local.traefik.args`,
			"args = [\"--configFile=local/get/t.toml\"]\n}\nartifact {\nsource = \"s3::bucket/t.toml\""},
		"template loop": {"[global]", `{{ range ls "ports" }}` +
			"\n[entryPoints.{{ .Key }}]\naddress = \":{{ .Value }}\"\n{{ end }}\n[global]"},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			c := controlPlane.Get(t)
			u := unmanagedJob{edits: edits}.registerJob(t, c)
			w := c.NewWorkspace().Write(u.formatService("db", "wait = false", `group = "traefik"`))
			d := w.RequireError("Group cannot be edited", "apply")
			assertAnyDiagnostic(t, tf.Diagnostics{d}, cause, "of its own")
			if d.Attribute() != "group" {
				t.Errorf("got the error on attribute %q, expected group: %s", d.Attribute(), d)
			}
			u.assertVersion(0)

			group := u.getGroup()
			w.Write(u.formatService("db", "wait = false")).Apply()
			u.assertVersion(1)
			u.assertGroupEquals(group)
		})
	}
}

func TestAccImport_JobSecretsAreNotLeaked(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	c := controlPlane.Get(t)
	u := unmanagedJob{edits: []string{
		`dynamic "template" {`, `env { TOKEN = "` + secret + `" }` + "\n" + `dynamic "template" {`,
		`[api]`, "[providers.nomad.endpoint]\ntoken = \"" + secret + "\"\n[api]",
		`"connect", "proxy",`, `"connect", "proxy", "-token", "` + secret + `",`,
	}}.registerJob(t, c)

	w := c.NewWorkspace("TF_LOG=trace")
	w.Write(u.formatAllImportBlocks())
	results := []tf.Result{w.Plan("-generate-config-out=generated.tf")}
	w.Write(u.formatAllImportBlocks() + u.formatService("alone", "wait = false") +
		u.formatService("guest", "wait = false", `group = "traefik"`) +
		fmt.Sprintf(`data "ingress_services" "all" { job = %q }`, u.name))
	results = append(results, w.Plan(), w.Apply(tf.PlanFile))

	u.editOutOfBand(func(g *nomad.TaskGroup) {
		for _, template := range findTraefikTask(g).Templates {
			*template.EmbeddedTmpl = secret + " = = " + *template.EmbeddedTmpl
		}
	})
	unreadable := w.TryRun("plan")
	assertAnyDiagnostic(t, unreadable.Warnings, "cannot be parsed")
	for _, result := range append(results, unreadable) {
		if !strings.Contains(result.Stderr, "provider.terraform-provider-ingress") ||
			strings.Contains(result.Stdout+result.Stderr, secret) {
			t.Error("the provider's log is missing, or the secret was printed")
		}
	}

	plan, err := zip.OpenReader(filepath.Join(w.Dir, tf.PlanFile))
	fixture.NoError(t, err)
	defer plan.Close()
	for files, names := range map[fs.FS][]string{plan: {"tfplan", "tfstate"}, os.DirFS(w.Dir): {"generated.tf", "terraform.tfstate"}} {
		for _, name := range names {
			text, err := fs.ReadFile(files, name)
			fixture.NoError(t, err)
			if strings.Contains(string(text), secret) {
				t.Errorf("the secret is in %s", name)
			}
		}
	}
}
