// Command bench measures the provider on real clusters and compares it with a hand-written Traefik job. It prints the
// Markdown tables of contributing/benchmark.md to standard output, and progress to standard error.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

type benchmark struct {
	runCount   int
	applyCount int
	shapes     []jobShape
	mirrorDir  string // Filesystem mirror in which the provider is installed.
}

// part is an independently selectable section of the benchmark. Its run function starts and closes its own clusters.
type part struct {
	name, title string
	run         func(*benchmark, context.Context) (*table, error)
}

var parts = []part{
	{"direct-add", "Adding a host to a direct pool", (*benchmark).measureDirectAdd},
	{"direct-traffic", "Traffic through a direct pool", (*benchmark).measureDirectTraffic},
	{"routes", "Changing a route", (*benchmark).measureRouteChanges},
	{"acme", "Automatic certificates", (*benchmark).measureACME},
	{"add", "Adding a service", (*benchmark).measureAdd},
	{"steps", "Steps of an apply", (*benchmark).measureApplySteps},
	{"traffic", "Traffic", (*benchmark).measureTCPTraffic},
	{"web", "Web traffic", (*benchmark).measureHTTPTraffic},
	{"memory", "Memory", (*benchmark).measureMemory},
	{"load", "Load", (*benchmark).measureLoad},
	{"scale", "Large workspaces", (*benchmark).measureGroupScale},
	{"pooled", "Large workspaces, in pools", (*benchmark).measurePoolScale},
	{"limit", "Large jobs", (*benchmark).measureLargeJobs},
}

func main() {
	log.SetFlags(0)
	b := &benchmark{}
	selectedParts := parts
	flag.IntVar(&b.runCount, "runs", 5, "number of runs of each measurement")
	flag.IntVar(&b.applyCount, "applies", 1, "number of applies in the scale and pooled parts (slow)")
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	flag.Func("parts", "parts to run, from "+strings.Join(names, ",")+" (default all)", func(list string) (err error) {
		selectedParts, err = parseList(list, findPart)
		return err
	})
	shapes := flag.String("shapes", defaultShapes, "job sizes for the limit part, as <services>x<nodes>")
	flag.Parse()
	var err error
	if b.shapes, err = parseList(*shapes, parseShape); err != nil {
		log.Fatal(err)
	}
	if min(b.runCount, b.applyCount) < 1 {
		log.Fatal("-runs and -applies must be at least 1")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = b.run(ctx, selectedParts)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseList[T any](list string, parse func(string) (T, error)) (values []T, err error) {
	for field := range strings.SplitSeq(list, ",") {
		value, err := parse(strings.TrimSpace(field))
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func findPart(name string) (part, error) {
	if i := slices.IndexFunc(parts, func(p part) bool { return p.name == name }); i >= 0 {
		return parts[i], nil
	}
	return part{}, fmt.Errorf("unknown part %q", name)
}

func (b *benchmark) run(ctx context.Context, selectedParts []part) error {
	if err := testenv.CheckNodeSupport(ctx); err != nil {
		return err
	}
	var versions []string
	for _, p := range []program.Program{program.CLI(), program.Nomad, program.Consul, program.Traefik} {
		path, err := p.Find(ctx)
		if err != nil {
			return err
		}
		version, err := p.ReadVersion(ctx, path)
		if err != nil {
			return err
		}
		versions = append(versions, fmt.Sprintf("`%s` %s", p.Name, version))
	}
	fmt.Printf("Measured on %d cores (%s), with %s.\n",
		runtime.NumCPU(), readProcField("/proc/cpuinfo", "model name"), strings.Join(versions, ", "))
	if err := b.installProvider(ctx); err != nil {
		return err
	}
	// Continue after a failed part, so that the other parts still report results.
	var failed []string
	for _, p := range selectedParts {
		start := time.Now()
		log.Printf("Running %s.", p.name)
		t, err := p.run(b, ctx)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			log.Printf("Part %s failed: %v", p.name, err)
			failed = append(failed, p.name)
		default:
			log.Printf("Part %s took %s.", p.name, time.Since(start).Round(time.Second))
			fmt.Printf("\n### %s\n\n%s", p.title, t)
		}
	}
	if failed != nil {
		return fmt.Errorf("some parts failed; to repeat them: make bench BENCHFLAGS='-parts %s'", strings.Join(failed, ","))
	}
	return nil
}

// installProvider installs the provider into a filesystem mirror, as a user would. Terraform then verifies the
// executable's checksum at each start, which it skips for a development override.
func (b *benchmark) installProvider(ctx context.Context) error {
	root, err := program.RepositoryRoot()
	if err != nil {
		return err
	}
	b.mirrorDir = filepath.Join(root, ".cache", "mirror")
	_, err = process.Output(exec.CommandContext(ctx, "make", "-C", root, "install", "MIRROR="+b.mirrorDir))
	return err
}

// newWorkspace creates an empty workspace and runs `terraform init` in it. If release is set, it uses that provider instead.
func (b *benchmark) newWorkspace(ctx context.Context, release string, env ...string) (*tf.Workspace, error) {
	if release != "" {
		provider, err := program.BuildRelease(ctx, release)
		if err != nil {
			return nil, err
		}
		return tf.New(ctx, provider, env...)
	}
	w, err := tf.New(ctx, "", env...)
	if err != nil {
		return nil, err
	}
	if err = w.Write(""); err == nil {
		err = w.Run(ctx, "init", "-plugin-dir="+b.mirrorDir).Err
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}
