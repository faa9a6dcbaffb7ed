// Package plugintest runs a real Traefik with the plugin, in the directories and the environment of a Nomad task.
package plugintest

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"text/template"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// Paths in a task's directory.
const (
	LogFile    = "alloc/logs/traefik.stdout.0"
	StaticFile = "traefik.yml"
	SocketFile = "secrets/api.sock"
)

// Versions are the oldest Traefik that a pool supports, and the newest.
var Versions = []program.Program{program.Traefik3, program.Traefik}

// A Task is the directory of a Nomad task. Process is nil until Start.
type Task struct {
	*process.Process
	Binary, Directory string
	Env               []string

	t *testing.T
}

// NewTask creates the directory, and serves nomadAPI on the task's API socket. The test fails if the plugin panics.
func NewTask(t *testing.T, version program.Program, nomadAPI http.Handler) *Task {
	directory, janitor, err := process.TempDir()
	fixture.NoError(t, err)
	t.Cleanup(janitor.Close)
	k := &Task{t: t, Binary: fixture.RequireProgram(t, version), Directory: directory}
	k.Env = []string{
		"NOMAD_TASK_DIR=" + k.Path("local"), "NOMAD_SECRETS_DIR=" + k.Path("secrets"), "NOMAD_ALLOC_DIR=" + k.Path("alloc"),
		"NOMAD_TASK_NAME=traefik",
	}
	for name, text := range plugin.Files() {
		k.WriteFile(name, text)
	}
	for _, name := range []string{"local/.keep", "secrets/.keep", LogFile} {
		k.WriteFile(name, "")
	}
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", k.Path(SocketFile))
	fixture.NoError(t, err)
	server := &http.Server{Handler: nomadAPI}
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(func() {
		_ = server.Close()
		log := k.ReadFile(LogFile)
		if strings.Contains(log, "panic") {
			t.Error("the plugin has panicked")
		}
		if t.Failed() {
			t.Log(log[max(0, len(log)-4000):])
		}
	})
	return k
}

// WriteStatic executes a Nomad template with the additional variables env, and writes it to StaticFile.
func (k *Task) WriteStatic(source string, env map[string]string) {
	defaults := map[string]string{"NOMAD_NAMESPACE": "default", "NOMAD_SECRETS_DIR": k.Path("secrets")}
	getEnv := func(name string) string { return env[name] + defaults[name] }
	static, err := template.New("").Funcs(template.FuncMap{"env": getEnv}).Parse(source)
	fixture.NoError(k.t, err)
	var text strings.Builder
	fixture.NoError(k.t, static.Execute(&text, nil))
	k.WriteFile(StaticFile, text.String())
}

// Start starts Traefik, which appends its output to LogFile.
func (k *Task) Start() {
	log, err := os.OpenFile(k.Path(LogFile), os.O_APPEND|os.O_WRONLY, 0o600)
	fixture.NoError(k.t, err)
	defer log.Close()
	k.StartWithOutput(log)
}

// StartWithOutput starts Traefik with output as its standard output and error.
func (k *Task) StartWithOutput(output *os.File) {
	cmd := exec.CommandContext(k.t.Context(), k.Binary, "--configFile="+StaticFile)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = k.Directory, k.Env, output, output
	var err error
	k.Process, err = process.Start(cmd)
	fixture.NoError(k.t, err)
	k.t.Cleanup(k.Kill)
}

// Path returns the absolute path of a file in the task's directory.
func (k *Task) Path(name string) string { return filepath.Join(k.Directory, name) }

// WriteFile also creates the file's directory.
func (k *Task) WriteFile(name, text string) {
	fixture.NoError(k.t, os.MkdirAll(filepath.Dir(k.Path(name)), 0o700))
	fixture.NoError(k.t, os.WriteFile(k.Path(name), []byte(text), 0o600))
}

// ReadFile returns "" for a file that does not exist.
func (k *Task) ReadFile(name string) string {
	text, err := os.ReadFile(k.Path(name))
	if !os.IsNotExist(err) {
		fixture.NoError(k.t, err)
	}
	return string(text)
}

// ReadStatus returns the zero value if the plugin has written no status.
func (k *Task) ReadStatus() (status protocol.Status) {
	if text := k.ReadFile("local/" + protocol.StatusFile); text != "" {
		fixture.NoError(k.t, json.Unmarshal([]byte(text), &status))
	}
	return status
}

// EncodeText returns the text of a pool's variable, with a placeholder as the provider's state.
func EncodeText(t testing.TB, routes protocol.Routes) string {
	data, err := json.Marshal(routes)
	fixture.NoError(t, err)
	return protocol.Compress(data) + protocol.Separator + protocol.Compress([]byte("{}"))
}
