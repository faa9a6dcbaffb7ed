package acceptance

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/process"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// A traefikMigration is a cluster with an unmanaged Traefik job and 13 tagged apps, and the migration guide's
// workspace.
type traefikMigration struct {
	*testJob
	platform *fixture.Workspace
	ca       *testenv.ACMEServer
	// programDirectories is the PATH on which the guide's scripts find ingressctl and nomad.
	programDirectories string
}

const (
	// issuedURL is on the only host that no certificate in a file covers.
	issuedURL = "https://pay.example.net/"
	staffUser = "ann:$apr1$pepper12$cUp/BgaDaXwv5xBsnQG3J."
)

// baselineResponses maps each URL to the response expected from both the unmanaged Traefik and the pool.
var baselineResponses = map[string]string{
	"https://shop.example.com/cart":                         "shop /cart",
	"https://shop.example.com/admin":                        "401",
	addCredentials("ann", "https://shop.example.com/admin"): "shop /admin",
	"https://shop.example.com/api/orders":                   "api /orders",
	"https://grafana.example.com/":                          "grafana /",
	"https://wiki.example.com/":                             "wiki /",
	"http://wiki.example.com/":                              "301 https://wiki.example.com/",
	"https://manual.example.com/":                           "docs /",
	"https://docs.example.com/":                             "docs /",
	"http://status.example.com/":                            "301 https://status.example.com/",
	"https://status.example.com/":                           "404",
	issuedURL:                                               "pay /",
	"http://forum.example.com/new":                          "301 https://forum.example.com/new",
	"https://forum.example.com/new":                         "forum /new",
	"https://www.example.com/":                              "blog /",
	"https://files.example.com/":                            "401",
	addCredentials("ann", "https://files.example.com/"):     "files /",
	"https://chat.example.com/":                             "chat /",
	"https://untagged.example.com/":                         "404",
}

func newTraefikMigration(t *testing.T, options testenv.Options) traefikMigration {
	m := traefikMigration{testJob: &testJob{Cluster: fixture.Start(t, options), t: t, job: "ingress"}}
	m.registerTaggedInMesh(m.AddHTTPBackend("shop", newEchoHandler("shop")), "http.routers.shop.rule=Host(`shop.example.com`)",
		"http.routers.shop.entrypoints=websecure",
		"http.routers.admin.rule=Host(`shop.example.com`) && PathPrefix(`/admin`)", "http.routers.admin.entrypoints=websecure",
		"http.routers.admin.middlewares=staff@file")
	m.registerTaggedInMesh(m.AddHTTPBackend("grafana", newEchoHandler("grafana")))
	m.registerTaggedInMesh(m.AddBackend("postgres"), "tcp.routers.postgres.rule=HostSNI(`*`)", "tcp.routers.postgres.entrypoints=postgres")
	m.registerTaggedInConsul("api", "http.routers.api.rule=Host(`shop.example.com`) && PathPrefix(`/api`)",
		"http.routers.api.middlewares=api",
		"http.middlewares.api.stripprefix.prefixes=/api")
	m.registerTaggedInConsul("wiki")
	m.registerTaggedInConsul("docs", "http.routers.docs.rule=Host(`docs.example.com`) || Host(`manual.example.com`)")
	m.registerTaggedInConsul("status", "http.routers.status.entrypoints=web")
	m.registerTaggedInConsul("pay", "http.routers.pay.rule=Host(`pay.example.net`)", "http.routers.pay.tls.certresolver=letsencrypt")
	m.registerTaggedInConsul("forum", "http.routers.forum.entrypoints=websecure", "http.routers.forum.tls=true")
	dnsIP := m.SourceAddresses()[0]
	fixture.NoError(t, m.RegisterInConsul(t.Context(), "dns", fmt.Sprint(dnsIP, ":", fixture.StartDNSServer(t, dnsIP)),
		formatTraefikTags("udp.routers.dns.entrypoints=dns")...))
	m.registerTaggedInNomad("blog", "http.routers.blog.rule=Host(`www.example.com`)")
	m.registerTaggedInNomad("files", "http.routers.files.middlewares=staff@file")
	m.registerTaggedInNomad("chat")
	fixture.NoError(t, m.RegisterInConsul(t.Context(), "untagged", m.startUnregisteredBackend("untagged")))

	var err error
	m.ca, err = m.StartACMEServer(t.Context(), testenv.ACMEOptions{HTTPPort: 80})
	fixture.NoError(t, err)
	fixture.NoError(t, m.ca.AddHost(t.Context(), "pay.example.net", m.Nodes()[0].Host))
	binDirectory := t.TempDir()
	_, err = process.Output(exec.CommandContext(t.Context(), "go", "build", "-o", binDirectory, getRepositoryPath(t, "cmd", "ingressctl")))
	fixture.NoError(t, err)
	m.programDirectories = binDirectory + ":" + filepath.Dir(fixture.RequireProgram(t, program.Nomad))

	m.platform = m.newExampleWorkspace("from-traefik")
	jobReplacer := strings.NewReplacer("TRAEFIK_PATH", m.TraefikPath, "ACME_DIRECTORY_URL", m.ca.DirectoryURL,
		"ALLOWED_IP", m.SourceAddresses()[0], "LOAD_BALANCER_IP", m.Host(), "STAFF_USER", staffUser)
	pair := testCA.Issue("*.example.com")
	for name, text := range map[string]string{
		"tls/chain.pem": pair.ChainPEM, "tls/key.pem": pair.KeyPEM, "tls/acme-ca.pem": m.ca.CAPEM,
		"traefik.nomad.hcl": jobReplacer.Replace(readTextFile(t, "testdata/own-traefik.nomad.hcl")),
	} {
		fixture.NoError(t, m.platform.WriteFile(name, text))
	}
	if options.Secure {
		m.allowSources("traefik", "ingress-pool-main")
		j := issuerJob{webJob: webJob{testJob: m.testJob}}
		j.attachPolicy(m.job, j.readPolicy("nomad-job-certificates.hcl"))
		j.attachPolicy(m.job+"-acme-letsencrypt", j.readPolicy("nomad-job-issuer.hcl"))
	}
	// Without -detach, this waits for the deployment. `nomad job stop` exits with status 1 if it cancels a deployment.
	m.runScript("nomad job run traefik.nomad.hcl")
	m.waitForUnmanagedTraefik()
	return m
}

// runScript runs each line of script as a command in the platform workspace.
func (m traefikMigration) runScript(script string) {
	m.t.Helper()
	for line := range strings.Lines(script) {
		if args := strings.Fields(line); args[0] == "terraform" {
			m.platform.Run(args[1]) // The workspace adds -auto-approve.
			continue
		}
		cmd := exec.CommandContext(m.t.Context(), "sh", "-c", line)
		cmd.Dir, cmd.Env = m.platform.Dir, append(m.Env(), "PATH="+m.programDirectories)
		output, err := cmd.CombinedOutput()
		if err != nil {
			m.t.Fatalf("%s: %v\n%s", line, err, output)
		}
		if strings.HasPrefix(line, "ingressctl") {
			m.t.Logf("%s%s", line, output)
		}
	}
}

// generate runs the guide's first step, and sets the variables that replace the old job's secrets.
func (m traefikMigration) generate() {
	m.t.Helper()
	m.runScript(m.readScript("generate.sh"))
	config, key := m.readScript("ingress.tf"), m.readScript("tls/key.pem")
	if strings.Contains(config, "$apr1$") || strings.Contains(config, strings.Split(key, "\n")[1]) {
		m.t.Error("the generated configuration has a password hash or a private key")
	}
	var assignments strings.Builder
	for _, match := range regexp.MustCompile(`variable "(\w+)"`).FindAllStringSubmatch(config, -1) {
		value := strconv.Quote(key)
		if strings.Contains(match[1], "user") {
			value = "[" + strconv.Quote(staffUser) + "]"
		}
		fmt.Fprintf(&assignments, "%s = %s\n", match[1], value)
	}
	fixture.NoError(m.t, m.platform.WriteFile("terraform.tfvars", assignments.String()))
}

func (m traefikMigration) readScript(name string) string {
	return readTextFile(m.t, filepath.Join(m.platform.Dir, name))
}

// waitForUnmanagedTraefik polls the routes, because Traefik does not signal when it has read the service catalogs.
func (m traefikMigration) waitForUnmanagedTraefik() {
	m.t.Helper()
	for _, address := range []string{"https://shop.example.com/cart", "https://www.example.com/"} {
		m.waitForResponseOnNodes(sharedPorts{80, 443}, address, baselineResponses[address])
	}
	m.assertBaselineResponses(productionPorts)
}

// migrationPorts are the ports of the entrypoints.
type migrationPorts struct {
	sharedPorts
	postgres, dns int
}

var productionPorts = migrationPorts{sharedPorts{80, 443}, 5432, 53}

// assertBaselineResponses checks baselineResponses, the allow list, and the TCP and UDP apps.
func (m traefikMigration) assertBaselineResponses(ports migrationPorts) {
	m.t.Helper()
	expected := maps.Clone(baselineResponses)
	if ports != productionPorts { // A redirect has the port of its target.
		maps.DeleteFunc(expected, func(url, _ string) bool { return strings.HasPrefix(url, "http:") })
	}
	m.expectResponses(ports.sharedPorts, expected)
	deniedClient := webClient{addr: m.Nodes()[0].Address(ports.https), sourceIP: m.SourceAddresses()[1]}
	for url, response := range expected {
		if !strings.HasPrefix(url, "https:") || response == "404" {
			continue
		}
		if got := deniedClient.get(m.t.Context(), url).String(); got != "403" {
			m.t.Errorf("%s returns %q to a denied client, expected 403", url, got)
		}
	}
	m.RequireReachable(ports.postgres, "postgres")
	m.waitForDNS("udp", m.Nodes()[0].Address(ports.dns), "udp")
}

// waitForIssuedCertificate waits until issuedURL is served with a certificate of the ACME server.
func (m traefikMigration) waitForIssuedCertificate() {
	m.t.Helper()
	client := webClient{addr: m.Nodes()[0].Address(443), tls: &tls.Config{RootCAs: m.ca.Roots}}
	fixture.WaitUntil(m.t, func() error { return client.get(m.t.Context(), issuedURL).err })
}

// newBaselineProbe returns a function that requests url from addr, trusting only testCA, and returns an error unless
// the response matches baselineResponses.
func newBaselineProbe(addr, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		if got := (webClient{addr: addr, tls: &tls.Config{RootCAs: testCA.Roots}}).get(ctx, url).String(); got != baselineResponses[url] {
			return fmt.Errorf("%s: got %q, expected %q", url, got, baselineResponses[url])
		}
		return nil
	}
}

// measureDowntime returns the time between the first and the last failed request while step runs.
func (m traefikMigration) measureDowntime(step func()) time.Duration {
	ctx, stop := context.WithTimeout(m.t.Context(), 5*time.Minute)
	var first, last time.Time
	var requestLoop sync.WaitGroup
	requestLoop.Go(func() {
		sendRequest := newBaselineProbe(m.Nodes()[0].Address(443), "https://shop.example.com/cart")
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if sendRequest(context.WithoutCancel(ctx)) != nil {
				first, last = cmp.Or(first, time.Now()), time.Now()
			}
		}
	})
	func() {
		defer requestLoop.Wait()
		defer stop()
		step()
	}()
	return last.Sub(first).Round(100 * time.Millisecond)
}

func (m traefikMigration) getAppModifyIndexes() map[string]uint64 {
	modifyIndexes := map[string]uint64{}
	for _, job := range []string{"blog", "files", "chat"} {
		modifyIndexes[job] = *m.GetJob(job).JobModifyIndex
	}
	return modifyIndexes
}

func TestAccExamples_FromTraefikOnOneNode(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	m := newTraefikMigration(t, testenv.Options{Nodes: 1, Secure: true, ClientConfig: testenv.NoCNI})
	modifyIndexes := m.getAppModifyIndexes()
	m.waitForIssuedCertificate()

	m.generate()
	t.Log("downtime of switch.sh:", m.measureDowntime(func() { m.runScript(m.readScript("switch.sh")) }))
	m.assertBaselineResponses(productionPorts)
	m.waitForIssuedCertificate()
	m.platform.RequireEmptyPlan()

	var stops []func()
	for url := range baselineResponses {
		if strings.HasPrefix(url, "https:") && url != issuedURL && baselineResponses[url] != "404" {
			stops = append(stops, startRequestLoop(t, url, newBaselineProbe(m.Nodes()[0].Address(443), url)))
		}
	}
	m.requireNoRestart(func() { m.runScript(m.readScript("services.sh")) })
	m.assertBaselineResponses(productionPorts)
	for _, stop := range stops {
		stop()
	}
	if serviceCount := strings.Count(m.readScript("ingress.tf"), `resource "ingress_service"`); serviceCount < 8 {
		t.Errorf("got %d generated services, expected at least 8", serviceCount)
	}
	m.platform.RequireEmptyPlan()

	t.Log("downtime of back.sh:", m.measureDowntime(func() {
		m.runScript(m.readScript("back.sh"))
		m.waitForUnmanagedTraefik()
	}))
	if current := m.getAppModifyIndexes(); !maps.Equal(current, modifyIndexes) {
		t.Errorf("got JobModifyIndex values %v for the apps, expected %v", current, modifyIndexes)
	}
}

func TestAccExamples_FromTraefikBehindLoadBalancer(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	m := newTraefikMigration(t, testenv.Options{Nodes: 2, ClientConfig: testenv.NoCNI})
	frontendAddress, adminAddress := net.JoinHostPort(m.Host(), "443"), net.JoinHostPort(m.Host(), "9999")
	config := fmt.Sprintf("global\n stats socket %s level admin\nlisten web\n mode tcp\n bind %s\n"+
		" timeout connect 5s\n timeout client 1m\n timeout server 1m\n option httpchk GET /ping\n", adminAddress, frontendAddress)
	var servers strings.Builder
	for i, node := range m.Nodes() {
		fmt.Fprintf(&servers, " server old%d %s\n server pool%[1]d %[3]s check port 8082 inter 500ms disabled\n", i, node.Address(443),
			node.Address(8443))
	}
	config += servers.String()
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	fixture.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	haproxy, err := m.StartProgram(t.Context(), fixture.RequireProgram(t, program.HAProxy), "-f", path)
	fixture.NoError(t, err)
	t.Cleanup(haproxy.Kill)
	fixture.WaitUntil(t, func() error { return newBaselineProbe(frontendAddress, "https://wiki.example.com/")(t.Context()) })

	runAdminCommand := func(text string) string {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", adminAddress)
		fixture.NoError(t, err)
		defer conn.Close()
		_, err = fmt.Fprintln(conn, text)
		reply, readErr := io.ReadAll(conn)
		fixture.NoError(t, errors.Join(err, readErr))
		return string(reply)
	}
	// Each row of "show stat" has the server name, then its current queue length, maximum queue length and current
	// sessions.
	shiftTraffic := func(to, from string) {
		runAdminCommand(fmt.Sprintf("enable server web/%s0; enable server web/%[1]s1", to))
		fixture.WaitUntil(t, func() error {
			if stats := runAdminCommand("show stat"); strings.Contains(stats, ",DOWN") || strings.Contains(stats, ",MAINT") {
				return errors.New(stats)
			}
			return nil
		})
		runAdminCommand(fmt.Sprintf("disable server web/%s0; disable server web/%[1]s1", from))
		fixture.WaitUntil(t, func() error {
			stats := runAdminCommand("show stat")
			if !strings.Contains(stats, from+"0,0,0,0,") || !strings.Contains(stats, from+"1,0,0,0,") {
				return errors.New(stats)
			}
			return nil
		})
	}

	var stops []func()
	for _, address := range []string{"https://shop.example.com/cart", "https://shop.example.com/admin", "https://www.example.com/"} {
		stops = append(stops, startRequestLoop(t, address, newBaselineProbe(frontendAddress, address)))
	}
	m.generate()
	otherPorts := strings.NewReplacer(`":80"`, `":8080"`, `":443"`, `":8443"`, `":5432"`, `":15432"`, `":53/udp"`, `":1053/udp"`)
	for name, text := range map[string]string{
		"ingress.tf": otherPorts.Replace(m.readScript("ingress.tf")),
		"ports_override.tf": "resource \"ingress_pool\" \"main\" {\nhttp_port = 8080\nhttps_port = 8443\npublic_https_port = 443\n" +
			"health_port = 8082\n}\nresource \"ingress_acme_issuer\" \"letsencrypt\" { wait = false }",
	} {
		fixture.NoError(t, m.platform.WriteFile(name, text))
	}
	m.platform.Apply()
	shiftTraffic("pool", "old")
	m.runScript("nomad job stop traefik")
	fixture.WaitUntil(t, func() error {
		for _, node := range m.Nodes() {
			if newBaselineProbe(node.Address(443), "https://wiki.example.com/")(t.Context()) == nil {
				return errors.New("the old Traefik still serves on " + node.Name)
			}
		}
		return nil
	})
	m.assertBaselineResponses(migrationPorts{sharedPorts{8080, 8443}, 15432, 1053})

	m.runScript("nomad job run -detach traefik.nomad.hcl")
	m.waitForUnmanagedTraefik()
	shiftTraffic("old", "pool")
	m.runScript("nomad job stop ingress")
	for _, stop := range stops {
		stop()
	}
}
