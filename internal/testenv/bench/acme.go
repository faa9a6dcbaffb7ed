package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

const (
	issuedHostCount = 200
	hostsPerService = 50
	// Each round of the handshake measurement uses handshakeClients clients for handshakeDuration.
	handshakeClients  = 4
	handshakeDuration = 2 * time.Second
	baselineHost      = "baseline.bench.test"
)

// acmeBaselineConfig is a Traefik with its own ACME defaults. It takes the ACME server and the directory of its files.
const acmeBaselineConfig = `global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints: {web: {address: "%s:80"}, websecure: {address: "%[1]s:443"}}
providers: {file: {filename: %[3]s/router.yml}}
certificatesResolvers:
  default: {acme: {email: ops@bench.test, caServer: %[2]q, storage: %[3]s/acme.json, httpChallenge: {entryPoint: web}}}
`

// An acmeTestbed is a direct pool with an issuer, on one node.
type acmeTestbed struct {
	*testenv.Cluster
	node      *testenv.Node
	server    *testenv.ACMEServer
	workspace *tf.Workspace
}

func formatACMEHost(index int) string { return fmt.Sprintf("host-%d.bench.test", index) }

// measureACME measures how long an issuer takes for issuedHostCount hosts, the rate of handshakes, and the pool's memory.
func (b *benchmark) measureACME(ctx context.Context) (*table, error) {
	c, err := testenv.Start(ctx, testenv.Options{Nodes: 1})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	tb := acmeTestbed{Cluster: c, node: c.Nodes()[0]}
	if tb.server, err = c.StartACMEServer(ctx, testenv.ACMEOptions{HTTPPort: 80}); err != nil {
		return nil, err
	}
	if tb.workspace, err = b.newWorkspace(ctx, "", c.Env()...); err != nil {
		return nil, err
	}
	defer tb.workspace.Close()
	if err := tb.applyHosts(ctx, 0); err != nil {
		return nil, err
	}
	t := newTable("Measurement", "A direct pool with an issuer", "Traefik's own ACME defaults, so RSA 4096", "Ratio")
	if err := tb.measureIssuance(ctx, t); err != nil {
		return nil, err
	}
	if err := tb.measureHandshakes(ctx, t, b.runCount); err != nil {
		return nil, err
	}
	return t, tb.measureFullPool(ctx, t)
}

// applyHosts applies the job, the pool, the issuer, and services with hostCount hosts. It does not wait for their certificates.
func (tb acmeTestbed) applyHosts(ctx context.Context, hostCount int) error {
	err := tb.workspace.Write(fmt.Sprintf(`
		resource "ingress_job" "this" {
		  %s
		}
		resource "ingress_pool" "main" {
		  job        = ingress_job.this.name
		  name       = "main"
		  http_port  = 80
		  https_port = 443
		}
		resource "ingress_acme_issuer" "main" {
		  job           = ingress_pool.main.job
		  name          = "main"
		  email         = "ops@bench.test"
		  domains       = ["bench.test"]
		  directory_url = %q
		  ca_pem        = %q
		}
		resource "ingress_service" "app" {
		  count    = %d / %d
		  pool     = ingress_pool.main.name
		  name     = "app-${count.index}"
		  hosts    = [for i in range(%[5]d) : "host-${count.index * %[5]d + i}.bench.test"]
		  redirect = { to = "https://other.test" }
		  wait     = false
		}`, tb.JobSettings("raw_exec"), tb.server.DirectoryURL, tb.server.CAPEM, hostCount, hostsPerService))
	if err != nil {
		return err
	}
	return tb.workspace.Run(ctx, "apply").Err
}

// findTraefik returns the process of the task in group.
func (tb acmeTestbed) findTraefik(group string) (proc, error) {
	for _, p := range findNodeProcesses(tb.node, "traefik") {
		environment, _ := os.ReadFile(p.path("environ"))
		if strings.Contains(string(environment), "NOMAD_GROUP_NAME="+group+"\x00") {
			return p, nil
		}
	}
	return "", fmt.Errorf("group %s has no Traefik process", group)
}

func completeHandshake(ctx context.Context, address string, config *tls.Config) error {
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// waitForHosts waits until the pool presents a certificate from roots for each host from the index first to end, exclusive.
func (tb acmeTestbed) waitForHosts(ctx context.Context, roots *x509.CertPool, first, end int) error {
	for i := first; i < end; i++ {
		config := &tls.Config{RootCAs: roots, ServerName: formatACMEHost(i)}
		// Names are ordered alphabetically, so one can take longer than a single WaitUntil.
		check := func() error { return completeHandshake(ctx, tb.node.Address(443), config) }
		for attempt := 1; testenv.WaitUntil(ctx, check) != nil; attempt++ {
			if attempt == 5 {
				return fmt.Errorf("%s: %w", config.ServerName, check())
			}
		}
	}
	return nil
}

func (tb acmeTestbed) measureIssuance(ctx context.Context, t *table) error {
	for i := range issuedHostCount {
		if err := tb.server.AddHost(ctx, formatACMEHost(i), tb.node.Host); err != nil {
			return err
		}
	}
	task, err := tb.findTraefik(issuer.GroupName)
	if err != nil {
		return err
	}
	start := time.Now()
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(tb.applyHosts(ctx, issuedHostCount), tb.waitForHosts(ctx, tb.server.Roots, 0, issuedHostCount))
	}()
	peakMemory := 0.0
	for ; len(done) == 0; time.Sleep(100 * time.Millisecond) {
		total := task.anonymousMemory()
		for _, child := range task.children() {
			total += child.anonymousMemory()
		}
		peakMemory = max(peakMemory, total)
	}
	if err := <-done; err != nil {
		return err
	}
	t.addRow(fmt.Sprintf("Until %d hosts are issued and served", issuedHostCount),
		fmt.Sprintf("%.0f s", time.Since(start).Seconds()), "", "")
	t.addRow("Orders for them", fmt.Sprint(len(tb.server.ListOrders())), "", "")
	t.addRow("The issuer's peak memory", fmt.Sprintf("%.0f MB", peakMemory), "", "")
	return tb.addMemoryRow(t, issuedHostCount)
}

func (tb acmeTestbed) addMemoryRow(t *table, hostCount int) error {
	p, err := tb.findTraefik("pool-main")
	t.addRow(fmt.Sprintf("The pool's memory with %d hosts", hostCount), fmt.Sprintf("%.0f MB", p.anonymousMemory()), "", "")
	return err
}

// startBaseline starts a Traefik that gets its own certificate for baselineHost, and returns once it presents that.
func (tb acmeTestbed) startBaseline(ctx context.Context) (*testenv.Daemon, error) {
	directory := tb.workspace.Dir
	router := "http: {routers: {app: {rule: Host(`" + baselineHost + "`), service: noop@internal, tls: {certResolver: default}}}}"
	err := errors.Join(
		tb.workspace.WriteFile("traefik.yml", fmt.Sprintf(acmeBaselineConfig, tb.Host(), tb.server.DirectoryURL, directory)),
		tb.workspace.WriteFile("router.yml", router), tb.workspace.WriteFile("ca.pem", tb.server.CAPEM),
		tb.server.AddHost(ctx, baselineHost, tb.Host()))
	if err != nil {
		return nil, err
	}
	daemon, err := tb.StartProgram(ctx, "env", "LEGO_CA_CERTIFICATES="+filepath.Join(directory, "ca.pem"),
		tb.TraefikPath, "--configFile="+filepath.Join(directory, "traefik.yml"))
	if err != nil {
		return nil, err
	}
	return daemon, testenv.WaitUntil(ctx, func() error {
		return completeHandshake(ctx, net.JoinHostPort(tb.Host(), "443"), &tls.Config{RootCAs: tb.server.Roots, ServerName: baselineHost})
	})
}

func (tb acmeTestbed) measureHandshakes(ctx context.Context, t *table, runCount int) error {
	baseline, err := tb.startBaseline(ctx)
	if err != nil {
		return err
	}
	pool, err := tb.findTraefik("pool-main")
	if err != nil {
		return err
	}
	sides := []struct {
		process       proc
		address, host string
	}{{pool, tb.node.Address(443), formatACMEHost(0)}, {newProc(baseline.PID()), net.JoinHostPort(tb.Host(), "443"), baselineHost}}
	perSecond, perCPUSecond := make([]sample, len(sides)), make([]sample, len(sides))
	for range runCount {
		for i, side := range sides {
			startCPUTime, start := side.process.cpuTimeWithChildren(), time.Now()
			count, err := countHandshakes(ctx, side.address, side.host)
			if err != nil {
				return err
			}
			perSecond[i].add(count / time.Since(start).Seconds())
			perCPUSecond[i].add(count / (side.process.cpuTimeWithChildren() - startCPUTime).Seconds())
		}
	}
	addRow := func(label string, rates []sample) {
		t.addRow(label, rates[0].format(0, ""), rates[1].format(0, ""), formatRatio(rates[0], rates[1]))
	}
	addRow("Full TLS handshakes a second", perSecond)
	addRow("The same, for each second of Traefik's CPU", perCPUSecond)
	return nil
}

// countHandshakes returns the number of full handshakes in handshakeDuration. The clients share the server's cores, so they skip
// the verification of the chain.
func countHandshakes(ctx context.Context, address, host string) (float64, error) {
	var count atomic.Int64
	var clients errgroup.Group
	end := time.Now().Add(handshakeDuration)
	for range handshakeClients {
		clients.Go(func() (err error) {
			for ; err == nil && time.Now().Before(end); count.Add(1) {
				err = completeHandshake(ctx, address, &tls.Config{ServerName: host, InsecureSkipVerify: true})
			}
			return err
		})
	}
	err := clients.Wait()
	return float64(count.Load()), err
}

// measureFullPool stores certificates as the issuer would, up to its limit, and measures the pool that serves them all.
func (tb acmeTestbed) measureFullPool(ctx context.Context, t *table) error {
	ca := testenv.NewCertificateAuthority()
	records := issuer.Location{Job: jobName, Name: "main"}.Config().Records
	profile := acme.ComputeProfile(acme.Settings{DirectoryURL: tb.server.DirectoryURL, KeyType: issuer.DefaultKeyType})
	for i := issuedHostCount; i < acme.MaxCertificates; i++ {
		host, now := formatACMEHost(i), time.Now()
		// The extension pads the chain to the 3 kB of one from a public CA.
		pair := ca.IssueFromTemplate(x509.Certificate{
			DNSNames: []string{host}, ExtraExtensions: []pkix.Extension{{Id: []int{1, 3, 9999}, Value: make([]byte, 1400)}},
		}, nil)
		record := acme.RecordIssuance(acme.Record{Name: host}, profile, now.Add(24*time.Hour).Unix(), now.Unix())
		variable := &nomad.Variable{Path: acme.FormatRecordPath(records, host), Items: nomad.VariableItems{
			acme.RecordItem: string(jobspec.Encode(record)), acme.ChainItem: pair.ChainPEM, acme.KeyItem: pair.KeyPEM,
		}}
		if _, _, err := tb.Nomad.Variables().Create(variable, nil); err != nil {
			return err
		}
	}
	if err := tb.applyHosts(ctx, acme.MaxCertificates); err != nil {
		return err
	}
	if err := tb.waitForHosts(ctx, ca.Roots, issuedHostCount, acme.MaxCertificates); err != nil {
		return err
	}
	return tb.addMemoryRow(t, acme.MaxCertificates)
}
