// Command demo starts a cluster, applies examples/demo, and sends requests to two web apps and a TCP service through a
// direct pool. `make demo` builds the provider into .cache/mirror and then runs this command.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mattn/go-isatty"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// These names must match examples/demo.
const (
	jobName    = "ingress"
	tcpService = "hello"
	// shop is a mesh service. blog is registered only in the Consul catalog.
	shop, blog = "shop", "blog"
)

var apps = []string{shop, blog}

func appHost(app string) string { return app + ".example.test" }

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if ctx.Err() != nil {
		err = errors.New("\ninterrupted: the cluster and its files were removed")
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func printStep(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }

func run(ctx context.Context) error {
	printStep("Locating Terraform, Nomad, Consul and Traefik. The first run installs them in about 5 minutes; the demo takes under 1.")
	if err := program.InstallAll(ctx, program.CLI(), program.Nomad, program.Consul, program.Traefik); err != nil {
		return err
	}

	if _, err := program.Pebble.Find(ctx); err != nil {
		return err
	}

	printStep("Starting Nomad, Consul and one node, all on loopback.")
	cluster, err := testenv.Start(ctx, testenv.Options{})
	if err != nil {
		return err
	}
	defer cluster.Close()
	node, err := cluster.AddLoopbackNode(ctx)
	if err != nil {
		return err
	}
	ports, err := findUnusedPorts(ctx, node.Host)
	if err != nil {
		return err
	}

	printStep("Starting %s and %s in the mesh, %s outside it, and a standalone Consul agent.", shop, tcpService, blog)
	if err := startBackends(ctx, cluster); err != nil {
		return err
	}
	newAgent, err := testenv.NewConsul(ctx, testenv.ConsulOptions{Name: "newcomer", Host: cluster.SourceAddresses()[0]})
	if err != nil {
		return err
	}
	defer newAgent.Close()
	if err := newAgent.Start(ctx); err != nil {
		return err
	}

	printStep("Starting Pebble, a local ACME server, with a DNS server that points the apps' hosts at the node.")
	acmeServer, err := startACMEServer(ctx, cluster, node.Host, ports.http)
	if err != nil {
		return err
	}

	workspace, err := tf.New(ctx, "", append(cluster.Env(),
		"TF_VAR_traefik_path="+cluster.TraefikPath,
		"TF_VAR_new_agent="+newAgent.URL(), "TF_VAR_consul_server="+cluster.ConsulServer.LAN(),
		"TF_VAR_acme_directory_url="+acmeServer.DirectoryURL, "TF_VAR_acme_ca_pem="+acmeServer.CAPEM,
		fmt.Sprintf("TF_VAR_ports={http=%d,https=%d,tcp=%d}", ports.http, ports.https, ports.tcp))...)
	if err != nil {
		return err
	}
	defer workspace.Close()

	d := demo{cluster, node, ports, workspace, acmeServer}
	steps := []func(context.Context) error{
		d.writeRootCA, d.apply, d.printMembers, d.checkHTTPRoutes, d.checkTCPRoute, d.waitForEnter, d.destroy,
	}
	for _, runStep := range steps {
		if err := runStep(ctx); err != nil {
			return err
		}
	}
	printStep("Removing the cluster.")
	return nil
}

type demo struct {
	cluster    *testenv.Cluster
	node       *testenv.Node
	ports      ports
	workspace  *tf.Workspace
	acmeServer *testenv.ACMEServer
}

// runTerraform runs Terraform with args and prints its human-readable output instead of JSON.
func (d demo) runTerraform(ctx context.Context, args ...string) error {
	if !isatty.IsTerminal(os.Stdout.Fd()) {
		args = append(args, "-no-color")
	}
	cmd := exec.CommandContext(ctx, d.workspace.CLI, args...)
	cmd.Dir = d.workspace.Dir
	cmd.Env = d.workspace.Env
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	p, err := process.Start(cmd)
	if err == nil {
		err = p.Wait()
	}
	if err != nil {
		return fmt.Errorf("terraform %s: %w", args[0], err)
	}
	return nil
}

func (d demo) apply(ctx context.Context) error {
	printStep("Applying examples/demo: the shared job, a pool, an ACME issuer, three services and one join.")
	root, err := program.RepositoryRoot()
	if err != nil {
		return err
	}
	if err := os.CopyFS(d.workspace.Dir, os.DirFS(filepath.Join(root, "examples", "demo"))); err != nil {
		return err
	}
	if err := d.workspace.Run(ctx, "init", "-plugin-dir="+filepath.Join(root, ".cache", "mirror")).Err; err != nil {
		return err
	}
	return d.runTerraform(ctx, "apply", "-auto-approve")
}

func (d demo) printMembers(context.Context) error {
	printStep("Consul's members now include the new agent.")
	members, err := d.cluster.Consul.Agent().Members(false)
	for _, member := range members {
		fmt.Printf("%-10s %s:%d\n", member.Name, member.Addr, member.Port)
	}
	return err
}

// waitForEnter blocks until the user presses Enter, so that the cluster can be inspected. It returns immediately if
// standard input is not a terminal.
func (d demo) waitForEnter(ctx context.Context) error {
	if !isatty.IsTerminal(os.Stdin.Fd()) {
		return nil
	}
	printStep("Inspect the cluster from another terminal, and press Enter to continue.\nexport %s", strings.Join(d.cluster.Env(), " "))
	fmt.Printf("curl --noproxy '*' --cacert %s --resolve %s:%d:%s https://%[2]s:%[3]d\n",
		filepath.Join(d.workspace.Dir, rootCAFile), appHost(shop), d.ports.https, d.node.Host)
	enterPressed := make(chan struct{})
	go func() {
		bufio.NewScanner(os.Stdin).Scan()
		close(enterPressed)
	}()
	select {
	case <-enterPressed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (d demo) destroy(ctx context.Context) error {
	printStep("Verifying that a second plan is empty.")
	if err := d.runTerraform(ctx, "plan", "-detailed-exitcode"); err != nil {
		return err
	}
	printStep("Destroying everything that was applied.")
	return d.workspace.Run(ctx, "destroy").Err
}
