package detect

import (
	"bytes"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestExpandVariables_SizeLimit(t *testing.T) {
	t.Parallel()
	vars := map[string]string{"V": strings.Repeat("x", 100_000)}
	image := strings.Repeat("${V}", 20_000)
	if got := len(expandVariables(image, vars)); got > len(image)+maxExpansionBytes {
		t.Errorf("got %d bytes after expansion, expected at most %d", got, len(image)+maxExpansionBytes)
	}
	if got := expandPortable(image, vars); got != "" {
		t.Errorf("got a portable image of %d bytes, expected an empty string", len(got))
	}
}

func FuzzStoreProcess_RoundTrip(f *testing.F) {
	f.Add("traefik:${V}", "", "--configFile=/etc/traefik/t.yml", "local/etc:/etc/traefik:ro", "local/etc/t.yml", "ping: {}")
	f.Add("", "sh", "${NOMAD_TASK_DIR}/start.sh\n--ping", "/srv:/srv", "local/start.sh", "exec /opt/traefik-v2.5 \"$@\"\n")
	f.Fuzz(func(t *testing.T, image, command, args, volume, destination, text string) {
		task := &api.Task{
			Name: "traefik", Driver: "docker", Env: map[string]string{"V": "v3.0"},
			Config:    map[string]any{"image": image, "command": command, "args": strings.Split(args, "\n"), "volumes": []string{volume}},
			Templates: []*api.Template{{DestPath: &destination, EmbeddedTmpl: &text}},
		}
		g := &api.TaskGroup{Name: new("proxy"), Tasks: []*api.Task{task}}
		before := jobspec.Encode(g)
		if unmanaged := FindUnmanagedTraefik([]*api.TaskGroup{g}); unmanaged == nil || unmanaged.Task != task {
			t.Fatal("got no task or another task, expected the task named traefik")
		}
		if err := StoreProcess(task, LoadProcess(g, task)); err != nil || !bytes.Equal(jobspec.Encode(g), before) {
			t.Fatalf("got group %s (error %v), expected %s", jobspec.Encode(g), err, before)
		}
	})
}
