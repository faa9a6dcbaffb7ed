package program

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// ClusterPrograms returns the executables that a cluster and a workspace require on the current operating system.
func ClusterPrograms() []Program {
	programs := []Program{CLI(), Nomad, Consul, Traefik}
	if runtime.GOOS == "linux" {
		programs = append(programs, CNI)
	}
	return programs
}

// InstallAll installs programs. Consul is built concurrently with the downloads of the other programs.
func InstallAll(ctx context.Context, programs ...Program) error {
	group, ctx := errgroup.WithContext(ctx)
	if slices.Contains(programs, Consul) {
		group.Go(func() error {
			_, err := Consul.Install(ctx)
			return err
		})
	}
	group.Go(func() error {
		// Install sequentially, because the installations share micromamba's package cache.
		for _, p := range programs {
			if p == Consul {
				continue
			}
			if _, err := p.Install(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// Install returns the path of the executable, first installing it into the cache directory if Find fails.
func (p Program) Install(ctx context.Context) (string, error) {
	if path, err := p.Find(ctx); err == nil || p.Version == "" {
		return path, err
	}
	prefix, err := p.installPrefix()
	if err != nil {
		return "", err
	}

	var cmd *exec.Cmd
	if p.Name == Consul.Name {
		// The Consul version on conda-forge is too old for Nomad to place a sidecar.
		log.Printf("Building Consul %s from source, once. This takes about five minutes on two cores.", p.Version)
		root, err := RepositoryRoot()
		if err != nil {
			return "", err
		}
		// Disable inlining and debug information to shorten the build, except in the standard library, which implements
		// the proxy's data path. -race=false overrides a -race in GOFLAGS, which is intended for this module only.
		cmd = exec.CommandContext(ctx, "go", "build", "-race=false", "-gcflags=all=-l -dwarf=false", "-gcflags=std=", "-ldflags=-s -w",
			"-o", filepath.Join(prefix, "bin", p.Name), "github.com/hashicorp/consul")
		cmd.Dir = filepath.Join(root, "tools", "consul")
	} else {
		log.Printf("Installing %s %s from conda-forge.", p.packageName, p.Version)
		cmd = exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", p.packageName+"="+p.Version)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing %s %s (or put %s %s on PATH): %w\n%s",
			p.packageName, p.Version, p.Name, p.versionConstraint, err, out)
	}
	return p.Find(ctx)
}
