// Package tf runs Terraform or OpenTofu in a temporary directory and parses its output.
package tf

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// Source is the provider's source address.
const Source = "terraformprovideringress/ingress"

// PlanFile is the path of the saved plan, relative to the workspace directory.
const PlanFile = "saved.tfplan"

// RequiredProviders is the terraform block that declares the provider.
const RequiredProviders = `terraform {
  required_providers {
    ingress = { source = "` + Source + `" }
  }
}
`

// Workspace is a Terraform configuration and its local state.
type Workspace struct {
	Dir  string
	Home string
	CLI  string   // Path of the terraform or tofu executable.
	Env  []string // Complete environment of the CLI and the provider. Later entries override earlier ones.

	cleanupHook *process.CleanupHook
}

// New creates an empty workspace with an empty home directory. provider is the path of a provider executable, which is
// configured as a development override and requires no init. If provider is "", Terraform must find an installed
// provider.
func New(ctx context.Context, provider string, env ...string) (*Workspace, error) {
	cli, err := program.CLI().Find(ctx)
	if err != nil {
		return nil, err
	}
	root, cleanupHook, err := process.TempDir()
	if err != nil {
		return nil, err
	}
	w := &Workspace{Dir: filepath.Join(root, "workspace"), Home: filepath.Join(root, "home"), CLI: cli, cleanupHook: cleanupHook}
	w.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.Home, "TMPDIR=" + root,
		"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0",
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(w.Home, "race"),
	}, env...)

	err = errors.Join(os.Mkdir(w.Dir, 0o700), os.Mkdir(w.Home, 0o700))
	if provider != "" {
		config := fmt.Sprintf("provider_installation {\n  dev_overrides {\n    %q = %q\n  }\n}\n", Source, w.Home)
		err = errors.Join(err,
			os.Symlink(provider, w.providerLink()),
			os.WriteFile(filepath.Join(w.Home, ".terraformrc"), []byte(config), 0o600))
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Workspace) providerLink() string { return filepath.Join(w.Home, "terraform-provider-ingress") }

// SetProvider replaces the provider executable that was passed to New.
func (w *Workspace) SetProvider(provider string) error {
	return errors.Join(os.Remove(w.providerLink()), os.Symlink(provider, w.providerLink()))
}

// Close removes the workspace's files without destroying its resources.
func (w *Workspace) Close() { w.cleanupHook.Close() }

// RaceReports returns the concatenated race detector reports of the provider.
func (w *Workspace) RaceReports() string {
	var text bytes.Buffer
	paths, _ := filepath.Glob(filepath.Join(w.Home, "race.*"))
	for _, path := range paths {
		report, _ := os.ReadFile(path)
		text.Write(report)
	}
	return text.String()
}

// Write replaces main.tf with config, and appends RequiredProviders if config has no required_providers block.
func (w *Workspace) Write(config string) error {
	if !strings.Contains(config, "required_providers") {
		config += "\n" + RequiredProviders
	}
	return w.WriteFile("main.tf", config)
}

// WriteFile writes text to the file name, relative to the workspace directory.
func (w *Workspace) WriteFile(name, text string) error {
	path := filepath.Join(w.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// Run is a started Terraform command. Signals sent to its process group also reach the provider.
type Run struct {
	*process.Process
	stdout, stderr syncBuffer
}

// Start starts a Terraform command. It adds -json to plan, apply and destroy, and -auto-approve to apply and destroy.
func (w *Workspace) Start(ctx context.Context, args ...string) (*Run, error) {
	switch args[0] {
	case "apply", "destroy":
		args = slices.Concat(args[:1], []string{"-json", "-auto-approve"}, args[1:])
	case "plan":
		args = slices.Concat(args[:1], []string{"-json"}, args[1:])
	}
	run := &Run{}
	cmd := exec.CommandContext(ctx, w.CLI, args...)
	cmd.Dir = w.Dir
	cmd.Env = w.Env
	cmd.Stdout, cmd.Stderr = &run.stdout, &run.stderr
	cmd.WaitDelay = 5 * time.Second
	var err error
	run.Process, err = process.Start(cmd)
	return run, err
}

// Stdout returns the standard output written so far.
func (r *Run) Stdout() string { return r.stdout.String() }

// Wait blocks until the command exits and returns its parsed result.
func (r *Run) Wait() Result {
	err := r.Process.Wait()
	result := parseResult(r.stdout.String(), r.stderr.String())
	if err != nil {
		result.Err = fmt.Errorf("%w\n%s", err, result)
	}
	return result
}

// Run runs a Terraform command to completion.
func (w *Workspace) Run(ctx context.Context, args ...string) Result {
	run, err := w.Start(ctx, args...)
	if err != nil {
		return Result{Err: err}
	}
	return run.Wait()
}

// ShowPlan returns the plan saved in PlanFile.
func (w *Workspace) ShowPlan(ctx context.Context) (*tfjson.Plan, error) {
	return decodeResult[*tfjson.Plan](w.Run(ctx, "show", "-json", PlanFile))
}

// State returns the Terraform state, as reported by `terraform show -json`.
func (w *Workspace) State(ctx context.Context) (*tfjson.State, error) {
	return decodeResult[*tfjson.State](w.Run(ctx, "show", "-json"))
}

// Output is the JSON-encoded value of a Terraform output.
type Output struct {
	Value json.RawMessage `json:"value"`
}

// Outputs returns the root module's outputs by name.
func (w *Workspace) Outputs(ctx context.Context) (map[string]Output, error) {
	return decodeResult[map[string]Output](w.Run(ctx, "output", "-json"))
}

func decodeResult[T any](r Result) (value T, err error) {
	if r.Err != nil {
		return value, r.Err
	}
	err = json.Unmarshal([]byte(r.Stdout), &value)
	return value, err
}

// syncBuffer is a bytes.Buffer that is safe for concurrent reads and writes.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
