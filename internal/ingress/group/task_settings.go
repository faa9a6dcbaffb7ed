package group

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/patch"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// reservedDriverKeys are the driver config keys that select a task's program or attach it to the group's network.
var reservedDriverKeys = []string{"image", "command", "entrypoint", "args", "network_mode", "host_network", "ports", "port_map"}

// ParseDriverConfig parses a driver_config value, which is a JSON patch for a task's driver config.
func ParseDriverConfig(text string) (patch.Patch, error) {
	p, err := patch.FromJSON(text)
	for _, key := range reservedDriverKeys {
		if p.AffectsPath(key) {
			return "", fmt.Errorf("it changes %s, which the provider sets; remove that key", key)
		}
	}
	return p, err
}

// ParseStaticConfig parses a static_config value, and verifies that it can be applied to a group's static
// configuration.
func ParseStaticConfig(text string) (patch.Patch, error) {
	p, err := traefik.ParseStatic(text)
	if err != nil {
		return "", err
	}
	s := DefaultSettings()
	s.Traefik.Static = p
	_, err = s.newTraefikProcess()
	return p, err
}

// MaxEnvSize limits the total size in bytes of the names and values in Traefik's environment.
const MaxEnvSize = 16 << 10

var envNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckEnv rejects variables that Traefik would not receive or would ignore. Its errors never include a value.
func CheckEnv(env map[string]string) error {
	size := 0
	for name, value := range env {
		switch size += len(name) + len(value); {
		case size > MaxEnvSize:
			return fmt.Errorf("it is larger than the limit of %d kB", MaxEnvSize>>10)
		case !envNamePattern.MatchString(name):
			return errors.New("a name must contain only letters, digits and underscores, and must not start with a digit")
		case strings.HasPrefix(name, "NOMAD_"):
			return fmt.Errorf("%s would shadow a variable that Nomad sets; choose another name", name)
		case strings.HasPrefix(strings.ToUpper(name), "TRAEFIK_"):
			return fmt.Errorf("a Traefik that has a configuration file ignores %s; put that setting in static_config", name)
		case strings.ContainsRune(value, 0):
			return fmt.Errorf("the value of %s contains a null character", name)
		}
	}
	return nil
}

// privateSettings are the settings that cannot be stored in Consul's meta, which is public and size-limited. The base
// group stores them in a template comment, which renders as an empty file.
type privateSettings struct {
	Env           map[string]string `json:"env,omitempty"`
	Static        patch.Patch       `json:"static_config,omitempty"`
	TraefikDriver patch.Patch       `json:"traefik_driver_config,omitempty"`
	SidecarDriver patch.Patch       `json:"sidecar_driver_config,omitempty"`
}

const (
	privateFile  = "local/ingress-settings"
	commentStart = "{{/* "
	commentEnd   = " */}}"
)

func isPrivateFile(t *api.Template) bool { return jobspec.Deref(t.DestPath) == privateFile }

// writePrivateSettings stores the private settings in base, or removes their template if all are empty.
func (s Settings) writePrivateSettings(base *api.TaskGroup) {
	text := string(jobspec.Encode(privateSettings{s.Traefik.Env, s.Traefik.Static, s.Traefik.DriverConfig, s.Sidecar.DriverConfig}))
	hasSettings := text != "{}"
	task := FindTraefikTask(base)

	text = commentStart + strings.ReplaceAll(text, "*/", `*\/`) + commentEnd
	switch file := jobspec.FindFirst(task.Templates, isPrivateFile); {
	case !hasSettings:
		task.Templates = slices.DeleteFunc(task.Templates, isPrivateFile)
	case file == nil:
		task.Templates = append(task.Templates, &api.Template{DestPath: new(privateFile), EmbeddedTmpl: &text})
	default:
		file.EmbeddedTmpl = &text
	}
}

// readPrivateSettings loads the private settings from task. If the template is malformed, s is unchanged, so the next
// plan of ingress_job rewrites it. The returned error may contain a secret.
func (s *Settings) readPrivateSettings(task *api.Task) error {
	file := jobspec.FindFirst(task.Templates, isPrivateFile)
	if file == nil {
		return nil
	}
	text := strings.TrimSuffix(strings.TrimPrefix(jobspec.Deref(file.EmbeddedTmpl), commentStart), commentEnd)
	var p privateSettings
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		return err
	}
	s.Traefik.Env = p.Env
	s.Traefik.Static = p.Static
	s.Traefik.DriverConfig = p.TraefikDriver
	s.Sidecar.DriverConfig = p.SidecarDriver
	return nil
}

// MergeThreeWay applies the difference between previous and desired to current, and preserves manual edits to other
// keys. It mutates current, and returns nil if the result is empty.
func MergeThreeWay[V any](current, previous, desired map[string]V) map[string]V {
	for key := range previous {
		if _, isDesired := desired[key]; !isDesired {
			delete(current, key)
		}
	}
	for key, value := range desired {
		if old, existed := previous[key]; !existed || !jobspec.Equal(old, value) {
			if current == nil {
				current = map[string]V{}
			}
			current[key] = value
		}
	}
	if len(current) == 0 {
		return nil
	}
	return current
}
