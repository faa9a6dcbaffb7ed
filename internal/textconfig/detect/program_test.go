package detect

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestResolveCommand_ShellWrappers(t *testing.T) {
	t.Parallel()
	script := []*api.Template{{
		DestPath:     new("local/start.sh"),
		EmbeddedTmpl: new("#!/bin/sh\nmkdir -p /etc/traefik\nexec /opt/bin/traefik \\\n  --configFile=local/t.yml\n"),
	}}
	for _, c := range []struct {
		expected string
		argv     []string
	}{
		{"/usr/bin/traefik-3", []string{"/usr/bin/traefik-3", "--ping"}},
		{"local/traefik", []string{"/bin/bash", "-c", "chmod +x local/traefik && local/traefik --providers.file.directory=/etc/traefik"}},
		{"traefik", []string{"env", "A=b", "traefik"}},
		{"/opt/bin/traefik", []string{"${NOMAD_TASK_DIR}/start.sh"}},
		{"/opt/bin/traefik", []string{"sh", "local/start.sh"}},
		{"", []string{"sh", "-c", "$PROGRAM"}},
	} {
		task := &api.Task{Config: map[string]any{"command": c.argv[0], "args": c.argv[1:]}, Templates: script}
		if got := resolveCommand(task); got != c.expected {
			t.Errorf("%q: got %q, expected %q", c.argv, got, c.expected)
		}
	}
}
