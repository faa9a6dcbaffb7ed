package generate

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// canary is part of every secret in the tests' input.
const canary = "CANARY"

// newJob returns a system job whose Traefik 3 runs in the host's network namespace, with these arguments.
func newJob(args ...string) *api.Job {
	task := &api.Task{
		Name: "traefik", Driver: "docker", Config: map[string]any{"image": "traefik:v3.7", "network_mode": "host", "args": args},
	}
	group := &api.TaskGroup{Name: new("proxy"), Tasks: []*api.Task{task}}
	return &api.Job{ID: new("traefik"), Type: new(api.JobTypeSystem), TaskGroups: []*api.TaskGroup{group}}
}

func getTask(job *api.Job) *api.Task { return job.TaskGroups[0].Tasks[0] }

func withTemplate(job *api.Job, destination, text string) *api.Job {
	getTask(job).Templates = append(getTask(job).Templates,
		&api.Template{DestPath: &destination, EmbeddedTmpl: &text, Envvars: new(strings.HasSuffix(destination, ".env"))})
	return job
}

func withEnv(job *api.Job, env map[string]string) *api.Job {
	getTask(job).Env = env
	return job
}

func withBridge(job *api.Job, ports ...api.Port) *api.Job {
	delete(getTask(job).Config, "network_mode")
	job.TaskGroups[0].Networks = []*api.NetworkResource{{Mode: "bridge", ReservedPorts: ports}}
	return job
}

func newStaticFileJob(yaml string) *api.Job {
	return withTemplate(newJob("--configFile=/local/traefik.yml"), "local/traefik.yml", yaml)
}

func newDynamicFileJob(yaml string, args ...string) *api.Job {
	return withTemplate(newJob(append(args, "--providers.file.filename=/local/dynamic.yml")...), "local/dynamic.yml", yaml)
}

// newApp returns an exposed Consul service with one instance. Each tag gets the prefix "traefik.".
func newApp(name string, tags ...string) App {
	prefixed := []string{"traefik.enable=true"}
	for _, tag := range tags {
		prefixed = append(prefixed, "traefik."+tag)
	}
	return App{Catalog: Catalog{Provider: "consulcatalog"}, Name: name, InstanceTags: [][]string{prefixed}}
}

func readTestdata(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func formatFindings(result Result) string {
	var text strings.Builder
	for _, finding := range result.Findings {
		text.WriteString(finding.String() + "\n")
	}
	return text.String()
}

type testingT interface {
	Helper()
	Fatalf(format string, args ...any)
}

// evaluateHCL returns the attributes of each resource by address. A variable evaluates to "<name>", and yamlencode to JSON.
func evaluateHCL(t testingT, text []byte) map[string]map[string]cty.Value {
	t.Helper()
	file, diagnostics := hclsyntax.ParseConfig(text, "main.tf", hcl.InitialPos)
	if diagnostics.HasErrors() || string(hclwrite.Format(text)) != string(text) {
		t.Fatalf("the output is invalid or not formatted: %v\n%s", diagnostics, text)
	}
	body, _ := file.Body.(*hclsyntax.Body)
	variables := map[string]cty.Value{}
	reference := cty.ObjectVal(map[string]cty.Value{"name": cty.StringVal("main"), "job": cty.StringVal("ingress")})
	context := &hcl.EvalContext{
		Functions: map[string]function.Function{"yamlencode": stdlib.JSONEncodeFunc},
		Variables: map[string]cty.Value{
			"ingress_job":  cty.ObjectVal(map[string]cty.Value{"this": reference}),
			"ingress_pool": cty.ObjectVal(map[string]cty.Value{"main": reference}),
		},
	}
	resources := map[string]map[string]cty.Value{}
	for _, block := range body.Blocks {
		if block.Type == "variable" {
			variables[block.Labels[0]] = cty.StringVal("<" + block.Labels[0] + ">")
			context.Variables["var"] = cty.ObjectVal(variables)
			continue
		}
		address := strings.Join(block.Labels, ".")
		if resources[address] != nil {
			t.Fatalf("the output declares %s twice", address)
		}
		resources[address] = map[string]cty.Value{}
		for name, attribute := range block.Body.Attributes {
			if resources[address][name], diagnostics = attribute.Expr.Value(context); diagnostics.HasErrors() {
				t.Fatalf("cannot evaluate %s.%s: %v\n%s", address, name, diagnostics, text)
			}
		}
	}
	return resources
}

// convertAndCheck converts input, and checks what holds for every output: it evaluates, and has no secret and no placeholder.
func convertAndCheck(t *testing.T, input Input) Result {
	t.Helper()
	result := Convert(input)
	if output := string(result.HCL) + formatFindings(result); strings.Contains(strings.ToUpper(output), canary) || hasPlaceholder(output) {
		t.Fatalf("the output has a secret or a placeholder:\n%s", output)
	}
	evaluateHCL(t, result.HCL)
	return result
}

// A conversionCase has substrings of the output, in which each run of white space is one space.
type conversionCase struct {
	job                  *api.Job
	apps                 []App
	expected, unexpected []string
	isAccessControl      bool
}

func runConversionCases(t *testing.T, cases map[string]conversionCase) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) {
			tc := cases[name]
			result := convertAndCheck(t, Input{Job: tc.job, Apps: tc.apps, WithServices: true})
			output := strings.Join(strings.Fields(string(result.HCL)+formatFindings(result)), " ")
			for _, text := range tc.expected {
				if !strings.Contains(output, text) {
					t.Errorf("the output lacks %q", text)
				}
			}
			for _, text := range tc.unexpected {
				if strings.Contains(output, text) {
					t.Errorf("the output has %q", text)
				}
			}
			if result.MayLoseAccessControl() != tc.isAccessControl {
				t.Errorf("MayLoseAccessControl() = %t, expected %t", !tc.isAccessControl, tc.isAccessControl)
			}
			if t.Failed() {
				t.Log(output)
			}
		})
	}
}
