// Package program locates and installs the executables that the test environment and the make targets run.
//
// An executable is taken from the cache directory if its pinned version is installed there, and otherwise from PATH if
// that version satisfies its constraint. Three environment variables override this:
//
//	LAB_CACHE     the cache directory, instead of .cache in the repository root
//	LAB_VERSIONS  exact versions instead of the pinned versions, such as "nomad=1.7.7 traefik=2.11.2"
//	LAB_CLI       "tofu" to run OpenTofu instead of Terraform
package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/hashicorp/go-version"
)

// ErrUnavailable is wrapped by errors caused by a missing prerequisite on the host, as opposed to a defect.
var ErrUnavailable = errors.New("not available on this machine")

// Program describes an executable and its supported versions.
type Program struct {
	Name    string
	Version string // Version that Install installs. Empty for a system package.

	versionConstraint string // Constraint on the version of an executable found on PATH.
	versionFlag       string
	packageName       string // Name of the conda-forge or Debian package.
	dir               string // Directory of the executable within the package. Defaults to bin.
}

// Programs with a pinned version, which Install can install.
var (
	Terraform          = applyDefaults(Program{Name: "terraform", Version: "1.15.5", versionConstraint: ">= 1.8"})
	TerraformWithQuery = Terraform.WithVersion("1.15.5") // Supports `terraform query`, which the version on PATH may not.
	Tofu               = applyDefaults(Program{Name: "tofu", Version: "1.11.5", versionConstraint: ">= 1.10", packageName: "opentofu"})
	Nomad              = applyDefaults(Program{Name: "nomad", Version: "1.11.3", versionConstraint: ">= 1.11"})
	Consul             = applyDefaults(Program{Name: "consul", Version: "1.14.11", versionConstraint: ">= 1.14"})
	Traefik            = applyDefaults(Program{Name: "traefik", Version: "3.7.1", versionConstraint: "~> 3.0"})
	Traefik2           = Traefik.WithVersion("2.11.2")
	Traefik3           = Traefik.WithVersion("3.0.0") // Minimum version for a pool.
	CNI                = applyDefaults(Program{
		Name: "portmap", Version: "1.3.0", versionConstraint: ">= 1.0", versionFlag: "--version",
		packageName: "cni-plugins", dir: "lib/cni",
	})
	GolangciLint = applyDefaults(Program{Name: "golangci-lint", Version: "2.12.2"})
	Goreleaser   = applyDefaults(Program{Name: "goreleaser", Version: "2.11.2", versionConstraint: "~> 2.11", versionFlag: "--version"})
	Actionlint   = applyDefaults(Program{Name: "actionlint", Version: "1.7.12", versionConstraint: ">= 1.7", versionFlag: "--version"})
)

// Programs that must be installed from system packages.
var (
	IP        = Program{Name: "ip", packageName: "iproute2"}
	IPTables  = Program{Name: "iptables", packageName: "iptables"}
	Unshare   = Program{Name: "unshare", packageName: "util-linux"}
	Nsenter   = Program{Name: "nsenter", packageName: "util-linux"}
	Dockerd   = Program{Name: "dockerd", packageName: "docker.io"}
	Docker    = Program{Name: "docker", packageName: "docker.io"}
	Busybox   = Program{Name: "busybox", packageName: "busybox-static"}
	HAProxy   = Program{Name: "haproxy", packageName: "haproxy"}
	Pebble    = Program{Name: "pebble", packageName: "pebble"}
	PebbleDNS = Program{Name: "pebble-challtestsrv", packageName: "pebble"}
	Git       = Program{Name: "git", packageName: "git"}
	Make      = Program{Name: "make", packageName: "make"}
	GPG       = Program{Name: "gpg", packageName: "gnupg"}
	Unzip     = Program{Name: "unzip", packageName: "unzip"}
)

// CLI returns Tofu if LAB_CLI is "tofu", and otherwise Terraform.
func CLI() Program {
	if os.Getenv("LAB_CLI") == Tofu.Name {
		return Tofu
	}
	return Terraform
}

// applyDefaults returns p with its unset fields defaulted, and with the version from LAB_VERSIONS if that lists p.Name.
func applyDefaults(p Program) Program {
	p.versionConstraint = cmp.Or(p.versionConstraint, p.Version)
	p.packageName = cmp.Or(p.packageName, p.Name)
	for field := range strings.FieldsSeq(os.Getenv("LAB_VERSIONS")) {
		if v, ok := strings.CutPrefix(field, p.Name+"="); ok {
			return p.WithVersion(v)
		}
	}
	return p
}

// WithVersion returns a copy of p that requires exactly version.
func (p Program) WithVersion(version string) Program {
	p.Version, p.versionConstraint = version, version
	return p
}

// pathCache maps a Program to its compatible executable on PATH, because running the version command is slow.
var pathCache sync.Map

// Find returns the absolute path of the executable, or an error that wraps ErrUnavailable.
func (p Program) Find(ctx context.Context) (string, error) {
	if path, ok := pathCache.Load(p); ok {
		return fmt.Sprint(path), nil
	}
	if p.Version == "" {
		path, err := exec.LookPath(p.Name)
		if err != nil {
			return "", fmt.Errorf("%s is %w: install the system's %s package", p.Name, ErrUnavailable, p.packageName)
		}
		return path, nil
	}

	prefix, err := p.installPrefix()
	if err != nil {
		return "", err
	}
	if path, err := exec.LookPath(filepath.Join(prefix, cmp.Or(p.dir, "bin"), p.Name)); err == nil {
		return path, nil
	}
	path, err := exec.LookPath(p.Name)
	if err != nil || !p.isCompatible(ctx, path) {
		return "", fmt.Errorf("%s %s is %w: run `make programs`, or put it on PATH",
			p.packageName, p.versionConstraint, ErrUnavailable)
	}
	pathCache.Store(p, path)
	return path, nil
}

// FindAll calls Find for each element of programs and returns the joined errors.
func FindAll(ctx context.Context, programs ...Program) error {
	var errs []error
	for _, p := range programs {
		_, err := p.Find(ctx)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// ReadVersion runs the version command of the executable at path and parses its output.
func (p Program) ReadVersion(ctx context.Context, path string) (*version.Version, error) {
	cmd := exec.CommandContext(ctx, path, cmp.Or(p.versionFlag, "version"))
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		return nil, err
	}
	return version.NewVersion(string(versionPattern.Find(out)))
}

func (p Program) isCompatible(ctx context.Context, path string) bool {
	actual, err := p.ReadVersion(ctx, path)
	if err != nil {
		return false
	}
	constraint, err := version.NewConstraint(p.versionConstraint)
	return err == nil && constraint.Check(actual)
}

// installPrefix returns the subdirectory of the cache directory for p.Version.
func (p Program) installPrefix() (string, error) {
	cache, err := CacheDir()
	return filepath.Join(cache, p.packageName+"-"+p.Version), err
}

// CacheDir returns the directory in which programs are installed.
func CacheDir() (string, error) {
	if cache := os.Getenv("LAB_CACHE"); cache != "" {
		return filepath.Abs(cache)
	}
	root, err := RepositoryRoot()
	return filepath.Join(root, ".cache"), err
}

// RepositoryRoot returns the root of the repository that contains the working directory.
func RepositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "ingress")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside the provider's repository")
}
