package program

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

var releaseBuildMu sync.Mutex

// releaseCommits maps each released version to its commit.
var releaseCommits = map[string]string{"0.1.0": "64f330e", "0.2.0": "51f0124", "0.3.0": "51fbf99"}

// BuildRelease returns the path of the provider binary of version, which it builds once from this repository's history.
// The build takes about a minute and requires a full clone.
func BuildRelease(ctx context.Context, version string) (string, error) {
	commit, isReleased := releaseCommits[version]
	if !isReleased {
		return "", fmt.Errorf("version %q is not in releaseCommits", version)
	}
	releaseBuildMu.Lock()
	defer releaseBuildMu.Unlock()

	cacheDir, err := CacheDir()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(cacheDir, "provider-"+version, "terraform-provider-ingress")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	sourceDir, err := os.MkdirTemp("", "release")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(sourceDir)
	for _, args := range [][]string{
		{"git", "clone", "--quiet", "--shared", "--no-checkout", root, "."},
		{"git", "checkout", "--quiet", commit},
		{"go", "build", "-o", binary, "."},
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = sourceDir
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building release %s: %s: %w\n%s", version, cmd, err, out)
		}
	}
	return binary, nil
}
