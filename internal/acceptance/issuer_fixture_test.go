package acceptance

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// An issuerJob is a job under ACLs on two nodes, whose direct pool "main" also serves the tags of Nomad's services.
type issuerJob struct {
	webJob
	backendAddress string
}

func newIssuerJob(t *testing.T, useDocker bool) issuerJob {
	fixture.RequireProgram(t, program.Pebble)
	s := newTestJob(t, fixture.Start(t, testenv.Options{Nodes: 2, Secure: true, Docker: useDocker}))
	s.register(useDedicatedPortRange, func(settings *group.Settings) {
		if useDocker {
			settings.Traefik.Driver, settings.Traefik.Image = "docker", testenv.TraefikImage
		}
	})
	j := issuerJob{webJob: webJob{testJob: s}}
	j.attachPolicy(s.job, j.readIssuerPolicy("nomad-job-certificates.hcl", ""))
	j.sharedPorts = s.addWebPool("main", directAttribute, "nomad_tags = {}")
	var err error
	j.backendAddress, err = s.StartHTTPServer(t.Context(), newEchoHandler("app"))
	fixture.NoError(t, err)
	return j
}

// runScenario runs test as a subtest, with an issuer and an ACME server of its own for the domain <name>.test.
func (j issuerJob) runScenario(name string, options testenv.ACMEOptions, test func(*testing.T, testIssuer)) {
	j.t.Run(name, func(t *testing.T) {
		j.testJob = &testJob{Cluster: j.ForTest(t), t: t, job: j.job}
		test(t, j.newIssuer(name, options))
	})
}

// readIssuerPolicy returns a documented policy, for the job and the named issuer.
func (j issuerJob) readIssuerPolicy(file, name string) string {
	return strings.NewReplacer("/ingress/", "/"+j.job+"/", "letsencrypt", name).Replace(j.readPolicy(file))
}

func (j issuerJob) attachPolicy(job, rules string) {
	_, err := j.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{
		Name: job, Rules: rules, JobACL: &nomad.JobACL{Namespace: nomad.DefaultNamespace, JobID: job},
	}, nil)
	fixture.NoError(j.t, err)
}

// A testIssuer is an issuer that has not been applied yet. Both of its workspaces have only the documented policies.
type testIssuer struct {
	issuerJob
	location       issuer.Location
	ca             *testenv.ACMEServer
	platform, team *fixture.Workspace
}

func (j issuerJob) newIssuer(name string, options testenv.ACMEOptions) testIssuer {
	options.HTTPPort = j.http
	ca, err := j.StartACMEServer(j.t.Context(), options)
	fixture.NoError(j.t, err)
	i := testIssuer{issuerJob: j, ca: ca, location: issuer.Location{Job: j.job, Namespace: nomad.DefaultNamespace, Name: name}}
	i.platform = j.NewWorkspace(j.createNomadTokenEnv(j.readIssuerPolicy("nomad-issuer.hcl", name)))
	i.team = j.NewWorkspace(j.createNomadTokenEnv(j.readPolicy("nomad-route.hcl")))
	i.allowTask()
	j.t.Cleanup(func() {
		if j.t.Failed() {
			j.t.Log(i.readTaskFiles(i.location.JobName(), "alloc/logs/traefik.stdout.0", "traefik/local/status.json"))
		}
	})
	return i
}

func (i testIssuer) allowTask() {
	i.attachPolicy(i.location.JobName(), i.readIssuerPolicy("nomad-job-issuer.hcl", i.location.Name))
}

const issuerResource = "ingress_acme_issuer.this"

func (i testIssuer) formatIssuer(attributes ...string) string {
	return i.formatResource("ingress_acme_issuer", "this", fmt.Sprintf(
		"job = %q\nname = %q\nemail = \"ops@example.test\"\ndomains = [\"%[2]s.test\"]\ndirectory_url = %q\nca_pem = %q",
		i.job, i.location.Name, i.ca.DirectoryURL, i.ca.CAPEM), attributes)
}

func (i testIssuer) formatHost(label string) string { return label + "." + i.location.Name + ".test" }

// formatServices returns a service for the host of each label.
func (i testIssuer) formatServices(labels ...string) (config string) {
	for _, label := range labels {
		config += i.formatWebService(i.location.Name+"-"+strings.ReplaceAll(label, ".", "-"), i.formatHost(label),
			fmt.Sprintf("destination_addresses = [%q]", i.backendAddress))
	}
	return config
}

// addRecords points the host of each label at a node, alternately.
func (i testIssuer) addRecords(labels ...string) {
	for index, label := range labels {
		fixture.NoError(i.t, i.ca.AddHost(i.t.Context(), i.formatHost(label), i.Nodes()[index%2].Host))
	}
}

// checkHosts returns an error unless a verifying client reaches the backend at the host of each label, on every node.
func (i testIssuer) checkHosts(labels ...string) error {
	for _, node := range i.Nodes() {
		for _, label := range labels {
			client := webClient{addr: node.Address(i.https), tls: &tls.Config{RootCAs: i.ca.Roots}}
			if got := client.get(i.t.Context(), "https://"+i.formatHost(label)+"/").String(); got != "app /" {
				return fmt.Errorf("%s on %s: got %q, expected the backend", i.formatHost(label), node.Name, got)
			}
		}
	}
	return nil
}

func (i testIssuer) waitForHosts(labels ...string) {
	i.t.Helper()
	fixture.WaitUntil(i.t, func() error { return i.checkHosts(labels...) })
}

// getLeaf returns the verified certificate that node presents for the host of label.
func (i testIssuer) getLeaf(ctx context.Context, node *testenv.Node, label string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: i.ca.Roots, ServerName: i.formatHost(label)}}
	conn, err := dialer.DialContext(ctx, "tcp", node.Address(i.https))
	if err != nil {
		return nil, err
	}
	tlsConn, _ := conn.(*tls.Conn)
	return tlsConn.ConnectionState().PeerCertificates[0], conn.Close()
}

// countOrders returns the number of orders for each name, without the issuer's domain. It requires that one account made all.
func (i testIssuer) countOrders() map[string]int {
	i.t.Helper()
	counts := map[string]int{}
	orders := i.ca.ListOrders()
	for _, order := range orders {
		if counts[strings.TrimSuffix(order.Name, i.formatHost(""))]++; order.AccountURL != orders[0].AccountURL {
			i.t.Fatalf("got the accounts %s and %s, expected one", orders[0].AccountURL, order.AccountURL)
		}
	}
	return counts
}

func (i testIssuer) requireOrders(expected map[string]int) {
	i.t.Helper()
	if got := i.countOrders(); !maps.Equal(got, expected) {
		i.t.Fatalf("got the orders %v, expected %v", got, expected)
	}
}

// readRecordItems returns the items of the variable of a name, or nil.
func (i testIssuer) readRecordItems(name string) nomad.VariableItems {
	variable, _, err := i.Nomad.Variables().Peek(acme.FormatRecordPath(i.location.Config().Records, name), nil)
	if fixture.NoError(i.t, err); variable == nil {
		return nil
	}
	return variable.Items
}

// listRunningAllocations returns those of job whose tasks run.
func (j issuerJob) listRunningAllocations(job string) (running []*nomad.Allocation) {
	all, _, err := j.Nomad.Jobs().Allocations(job, true, nil)
	fixture.NoError(j.t, err)
	for _, a := range all {
		if a.ClientStatus == nomad.AllocClientStatusRunning && a.DesiredStatus == nomad.AllocDesiredStatusRun {
			running = append(running, &nomad.Allocation{ID: a.ID, NodeID: a.NodeID, Namespace: a.Namespace})
		}
	}
	return running
}

// readTaskFiles returns the text of the files at paths in each running allocation of job.
func (j issuerJob) readTaskFiles(job string, paths ...string) (text string) {
	for _, a := range j.listRunningAllocations(job) {
		for _, path := range paths {
			content, err := j.RunNomadCLI(context.WithoutCancel(j.t.Context()), "", "alloc", "fs", a.ID, path)
			text += fmt.Sprintln(path, content, err)
		}
	}
	return text
}
