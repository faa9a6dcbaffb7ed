package acceptance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// A testUser has an empty home directory and a configuration that exposes one port with the provider it installs.
type testUser struct {
	*fixture.Workspace
	t       *testing.T
	cluster *fixture.Cluster
	backend string
	port    int
}

func newTestUser(t *testing.T, env ...string) testUser {
	c := oneNode.Get(t)
	n := testUser{fixture.NewUserWorkspace(t, append(c.Env(), env...)...), t, c, c.AddBackend(fixture.UniqueName("db")),
		fixture.AllocatePort()}
	n.Write(`
		resource "ingress_job" "this" {
		  name = %q
		  %s
		}
		resource "ingress_service" "db" {
		  job  = ingress_job.this.name
		  name = %q
		  port = %d
		}`, c.NewJobName(), c.JobSettings("raw_exec"), n.backend, n.port)
	return n
}

// runScript runs script with bash in the user's workspace, with args as $1, $2 and so on.
func (n testUser) runScript(script string, args ...string) string {
	n.t.Helper()
	cmd := exec.CommandContext(n.t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = n.Dir
	cmd.Env = append(slices.Clone(n.Env), "PATH="+filepath.Dir(n.CLI)+":"+os.Getenv("PATH"))
	out, err := process.Output(cmd)
	fixture.NoError(n.t, err)
	return strings.TrimSpace(out)
}

// cloneRepository clones the repository's HEAD into ~/source. It reuses only Go's caches, which saves minutes.
func (n testUser) cloneRepository() {
	n.t.Helper()
	fixture.NoError(n.t, program.FindAll(n.t.Context(), program.Git, program.Make))
	caches, err := process.Output(process.ShellCommand(n.t.Context(),
		`for name in GOCACHE GOMODCACHE; do echo "$name=$(go env $name)"; done`))
	fixture.NoError(n.t, err)
	n.Env = append(append(n.Env, "GOPROXY=off"), strings.Split(strings.TrimSpace(caches), "\n")...)
	n.runScript(`git clone "file://$1" ~/source`, getRepositoryPath(n.t))
}

func (n testUser) requireLifecycleWith(clis ...program.Program) {
	n.t.Helper()
	for _, cli := range clis {
		n.CLI = fixture.RequireProgram(n.t, cli)
		n.Run("init")
		n.Apply()
		n.cluster.RequireReachable(n.port, n.backend)
		n.RequireEmptyPlan()
		n.Destroy()
		n.runScript("rm -r .terraform .terraform.lock.hcl terraform.tfstate*")
	}
}

func getRepositoryPath(t *testing.T, elements ...string) string {
	root, err := program.RepositoryRoot()
	fixture.NoError(t, err)
	return filepath.Join(append([]string{root}, elements...)...)
}

func TestAccRelease_MakeInstall(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	n := newTestUser(t)
	n.cloneRepository()
	n.runScript("make -C ~/source install && rm -rf ~/source")
	n.requireLifecycleWith(program.Terraform, program.Tofu)
}

func TestAccRelease_SignatureAndInstallation(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	fixture.NoError(t, program.FindAll(t.Context(), program.GPG, program.Unzip))
	maintainer := newTestUser(t)
	maintainer.cloneRepository()
	dist := filepath.Join(maintainer.Home, "source", "dist")

	// Build only for the current platform, because each additional one takes minutes.
	config, err := os.ReadFile(filepath.Join(dist, "..", ".goreleaser.yml"))
	fixture.NoError(t, err)
	config = regexp.MustCompile(`goos: \[.*\n(\s*)goarch: \[.*`).ReplaceAll(config,
		fmt.Appendf(nil, "goos: [%s]\n${1}goarch: [%s]", runtime.GOOS, runtime.GOARCH))
	maintainer.runScript(`
		trap 'gpgconf --kill all' EXIT
		gpg --batch --passphrase '' --quick-generate-key throwaway rsa2048 sign
		cd ~/source
		git tag --force v7.8.8
		GPG_FINGERPRINT=throwaway "$1" release --snapshot --config - <<<"$2"`,
		fixture.RequireProgram(t, program.Goreleaser), string(config))

	const release = "terraform-provider-ingress_7.8.9_"
	zip := filepath.Join(dist, release+runtime.GOOS+"_"+runtime.GOARCH+".zip")

	t.Run("RegistryLayout", func(t *testing.T) {
		n := maintainer
		n.t = t
		// GoReleaser gives the manifest this name during upload.
		got := n.runScript(`
			cd "$1"
			cp ../terraform-registry-manifest.json "$2manifest.json"
			gpg --no-autostart --verify "$2SHA256SUMS.sig" "$2SHA256SUMS"
			sha256sum --check "$2SHA256SUMS" | sort
			unzip -Z1 "$3" | sort`, dist, release, zip)
		expected := filepath.Base(zip) + ": OK\n" + release + "manifest.json: OK\nLICENSE\nterraform-provider-ingress_v7.8.9"
		if got != expected {
			t.Errorf("got the release contents:\n%s\nexpected:\n%s", got, expected)
		}
		// The linker ignores -X for an unknown variable, so check for the version, which occurs nowhere else in the
		// binary.
		n.runScript(`grep -qF 7.8.9 "$1"/*/terraform-provider-ingress_v7.8.9`, dist)
	})

	t.Run("UserInstall", func(t *testing.T) {
		n := newTestUser(t)
		n.runScript(`cp "$1" . && . "$2" && rm *.zip`, zip, getRepositoryPath(t, "examples", "installing", "for-this-user.sh"))
		n.requireLifecycleWith(program.Terraform, program.Tofu)
	})

	t.Run("VendoredForTerraformCloud", func(t *testing.T) {
		author, runner := newTestUser(t), newTestUser(t, "TFC_RUN_ID=run-1", "TF_CLI_ARGS_init=-lockfile=readonly")
		author.CLI = fixture.RequireProgram(t, program.Terraform)
		author.runScript(`
			git init
			cp "$1" .
			. "$2"
			git -c user.name=test -c user.email=test@example.com commit --message Ship`,
			zip, getRepositoryPath(t, "examples", "installing", "with-a-configuration.sh"))
		runner.runScript(`git init && git pull "file://$1"`, author.Dir)
		runner.requireLifecycleWith(program.Terraform)
	})
}
