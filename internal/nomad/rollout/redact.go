package rollout

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
)

// publicKeys are the task config keys whose values a report may include.
var publicKeys = []string{"image", "command", "entrypoint", "args", "ports"}

var wordPattern = regexp.MustCompile(`[\pL\pN_]+`)

// collectConfigSecrets returns the potentially secret strings in the task configs of g. A driver that rejects a value
// quotes it in a task event.
func collectConfigSecrets(g *api.TaskGroup) (values []string) {
	var configs []patch.Object
	for _, task := range g.Tasks {
		configs = append(configs, task.Config)
	}
	for _, s := range g.Services {
		configs = append(configs, jobspec.Deref(jobspec.Deref(s.Connect).SidecarTask).Config)
	}
	collect := func(value any) any {
		if text, _ := value.(string); text != "" {
			quoted := strconv.Quote(text)
			values = append(values, text, quoted[1:len(quoted)-1])
			if strings.Contains(text, "${") || strings.Contains(text, "%{") {
				// Nomad quotes the substring that it cannot interpolate.
				values = append(values, wordPattern.FindAllString(text, -1)...)
			}
		}
		return value
	}
	for _, config := range configs {
		for key, value := range config {
			if !slices.Contains(publicKeys, key) {
				patch.MapValues(patch.Object{key: value}, collect)
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
