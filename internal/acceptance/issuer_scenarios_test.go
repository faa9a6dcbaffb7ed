package acceptance

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

const (
	eabKey        = "zWNDZM6eQGHWpSRTPal5eIUYFTu7EajVIoguysqZ9wG44nMEtx3MUAsUDkMTQ12W"
	dnsCredential = "dns-credential-7f3a9c"
)

func TestAccIssuer_Scenarios(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	j := newIssuerJob(t, false)
	j.runScenario("failover", testenv.ACMEOptions{}, testIssuerFailover) // It restarts the pool, so it runs alone.
	j.runScenario("renewal", testenv.ACMEOptions{Validity: time.Minute}, testIssuerRenewal)
	j.runScenario("backoff", testenv.ACMEOptions{}, testIssuerBackoff)
	j.runScenario("dns", testenv.ACMEOptions{EABKeys: map[string]string{"kid-1": eabKey}}, testIssuerDNSChallenge)
	j.runScenario("lifecycle", testenv.ACMEOptions{}, testIssuerLifecycle)
}

// killDuringRequest kills the issuer's Traefik after the ACME server has handled a request for path, which action causes.
func (i testIssuer) killDuringRequest(path string, action func()) {
	reached := make(chan struct{})
	signalReached := sync.OnceFunc(func() { close(reached) })
	i.ca.InjectFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, path) {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		signalReached()
		<-r.Context().Done()
	})
	action()
	select {
	case <-reached:
	case <-time.After(2 * time.Minute):
		i.t.Fatalf("the issuer sent no request for %s", path)
	}
	allocation := i.listRunningAllocations(i.location.JobName())[0]
	fixture.NoError(i.t, i.Nomad.Allocations().Signal(allocation, nil, "traefik", "SIGKILL"))
	i.ca.InjectFault(nil)
}

func (i testIssuer) editIssuerJob(edit func(*nomad.Job)) {
	(&testJob{Cluster: i.Cluster, t: i.t, job: i.location.JobName()}).editJobManually(edit)
}

// waitForIssuers waits until count allocations run the issuer, none of them on excludedNode, and returns them.
func (i testIssuer) waitForIssuers(count int, excludedNode string) (running []*nomad.Allocation) {
	fixture.WaitUntil(i.t, func() error {
		running = i.listRunningAllocations(i.location.JobName())
		statuses := i.readTaskFiles(i.location.JobName(), "traefik/local/status.json")
		if len(running) != count || strings.Count(statuses, `"names"`) != count || count > 0 && running[0].NodeID == excludedNode {
			return fmt.Errorf("got %d allocations with the statuses %s", len(running), statuses)
		}
		return nil
	})
	return running
}

func testIssuerFailover(t *testing.T, i testIssuer) {
	interrupted := map[string]string{"account": "/sign-me-up", "order": "/order-plz", "challenge": "/chalZ", "download": "/certZ"}
	concurrent := []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	labels := []string{}
	addHosts := func(wait bool, added ...string) {
		i.addRecords(added...)
		labels = append(labels, added...)
		config := strings.ReplaceAll(i.formatServices(added...), "\n}\n", fmt.Sprintf("\nwait = %t\n}\n", wait))
		expectNoWarnings(t, i.NewWorkspace().Write(config).Apply())
	}
	i.platform.Write(i.formatIssuer()).Apply()

	t.Log("The issuer is killed at each step of an order.")
	i.killDuringRequest(interrupted["account"], func() { addHosts(false, "account") })
	addHosts(true, "stored")
	stored := i.readRecordItems(i.formatHost("stored"))
	for _, label := range []string{"order", "challenge", "download"} {
		i.killDuringRequest(interrupted[label], func() { addHosts(false, label) })
	}

	t.Log("It moves to the other node.")
	first := i.waitForIssuers(1, "")[0]
	_, err := i.Nomad.Nodes().ToggleEligibility(first.NodeID, false, nil)
	fixture.NoError(t, err)
	_, err = i.Nomad.Allocations().Stop(first, nil)
	fixture.NoError(t, err)
	i.waitForIssuers(1, first.NodeID)
	_, err = i.Nomad.Nodes().ToggleEligibility(first.NodeID, true, nil)
	fixture.NoError(t, err)

	t.Log("Two issuers run at once.")
	i.editIssuerJob(func(job *nomad.Job) { job.TaskGroups[0].Count = new(2) })
	i.waitForIssuers(2, "")
	addHosts(true, concurrent...)
	i.waitForHosts(labels...)

	t.Log("Every allocation of the pool is replaced.")
	for _, a := range i.listRunningAllocations(i.job) {
		_, err = i.Nomad.Allocations().Stop(a, nil)
		fixture.NoError(t, err)
		fixture.WaitUntil(t, func() error {
			if current, _, err := i.Nomad.Allocations().Info(a.ID, nil); err != nil || !current.ClientTerminalStatus() {
				return fmt.Errorf("allocation %s has not stopped: %w", a.ID, err)
			}
			return nil
		})
	}
	_, _, err = i.Nomad.Jobs().ForceEvaluate(i.job, nil) // Nomad does not replace a system job's allocation by itself.
	fixture.NoError(t, err)
	i.waitForHosts(labels...)

	// Only an order whose certificate was never stored is repeated.
	expected := map[string]int{"stored": 1, "account": 1, "order": 2, "challenge": 2, "download": 2}
	for _, label := range concurrent {
		expected[label] = 1
	}
	i.requireOrders(expected)
	if !maps.Equal(i.readRecordItems(i.formatHost("stored")), stored) {
		t.Error("the stored certificate has changed")
	}
	for _, node := range i.Nodes() {
		if found, _ := node.RunShell(t.Context(), `grep -l "secrets/[o]rders" /proc/[0-9]*/cmdline`); found != "" {
			t.Errorf("%s still has processes of orders: %s", node.Name, found)
		}
	}
	i.platform.Write(i.formatIssuer("force_destroy = true")).Apply()
	i.platform.Destroy()
}

// handshakeUntil makes verified handshakes for label on every node until each has presented count certificates. It returns the
// number of handshakes.
func (i testIssuer) handshakeUntil(label string, count int) (total int) {
	ctx, cancel := context.WithTimeout(i.t.Context(), 10*time.Minute)
	defer cancel()
	var mu sync.Mutex
	var clients sync.WaitGroup
	for _, node := range append(i.Nodes(), i.Nodes()...) {
		clients.Go(func() {
			for serials := map[string]bool{}; len(serials) < count; time.Sleep(20 * time.Millisecond) {
				leaf, err := i.getLeaf(ctx, node, label)
				if err != nil {
					i.t.Errorf("handshake with %s after %d certificates: %v", node.Name, len(serials), err)
					return
				}
				serials[leaf.SerialNumber.String()] = true
				mu.Lock()
				total++
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	return total
}

func testIssuerRenewal(t *testing.T, i testIssuer) {
	t.Parallel()
	i.addRecords("shop", "gone")
	i.platform.Write(i.formatIssuer()).Apply()
	i.team.Write(i.formatServices("shop", "gone")).Apply()
	i.team.Write(i.formatServices("shop")).Apply()
	goneCount := i.countOrders()["gone"]
	if _, err := i.getLeaf(t.Context(), i.Nodes()[0], "gone"); err == nil {
		t.Error("the pool presents the certificate of a host that it no longer serves")
	}
	expectNoWarnings(t, i.team.RequireEmptyPlan())

	i.requireNoRestart(func() { t.Logf("Three renewals passed under %d handshakes.", i.handshakeUntil("shop", 4)) })
	if got := i.countOrders()["gone"]; got != goneCount {
		t.Errorf("got %d orders for a host that is gone, expected %d", got, goneCount)
	}

	t.Log("While the ACME server is down, the certificate is served and plans warn.")
	i.ca.InjectFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) })
	fixture.WaitUntil(t, func() error {
		if record := i.readRecordItems(i.formatHost("shop"))[acme.RecordItem]; !strings.Contains(record, `"error"`) {
			return fmt.Errorf("got the record %s, expected an error", record)
		}
		return nil
	})
	if got := i.getFromNode(t.Context(), i.Nodes()[0], "https://"+i.formatHost("shop")+"/").String(); got != "app /" {
		t.Errorf("got %q while the ACME server is down", got)
	}
	warnings := i.team.Plan().Warnings
	if _, isExpiring := warnings.Find("Certificate expires soon"); !isExpiring {
		i.requireDiagnostic(warnings, "Host has no certificate", "expired at")
	}

	t.Log("A valid wildcard is preferred to an expired certificate with the exact name.")
	shortLived := testCA.IssueFromTemplate(x509.Certificate{
		DNSNames: []string{i.formatHost("shop")}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(5 * time.Second),
	}, nil)
	wildcard := testCA.Issue(i.formatHost("*"))
	i.writeCertificateVariable("short", shortLived.ChainPEM, shortLived.KeyPEM)
	i.writeCertificateVariable("wildcard", wildcard.ChainPEM, wildcard.KeyPEM)
	for _, node := range i.Nodes() {
		fixture.WaitUntil(t, func() error {
			if got, err := getPresentedFingerprint(t.Context(), node.Address(i.https), i.formatHost("shop")); got != wildcard.Fingerprint {
				return fmt.Errorf("%s does not present the wildcard: %w", node.Name, err)
			}
			return nil
		})
	}
}

func testIssuerBackoff(t *testing.T, i testIssuer) {
	t.Parallel()
	i.addRecords("shop", "blog", "news")
	i.platform.Write(i.formatIssuer()).Apply()
	result := i.team.Write(i.formatServices("late", "never", "shop")).Apply()
	t.Log(i.requireDiagnostic(result.Warnings, "Certificate is not issued yet", "urn:ietf:params:acme:error"))
	fixture.NoError(t, i.checkHosts("shop"))

	t.Log("Other hosts are issued meanwhile, and the certificate follows its DNS record.")
	i.addRecords("late")
	expectNoWarnings(t, i.NewWorkspace().Write(i.formatServices("blog", "news")).Apply())
	i.waitForHosts("late", "blog", "news")
	i.requireDiagnostic(i.team.Plan().Warnings, "Host has no certificate", i.formatHost("never"), "urn:ietf:params:acme:error")
	i.platform.Apply("-refresh-only")
	if got := getStateAttribute(i.platform, issuerResource, "certificates"); strings.Count(got, "urn:ietf") != 1 {
		t.Errorf("got the certificates %s, expected one error", got)
	}
	counts := i.countOrders()
	if t.Logf("Orders: %v", counts); counts["late"] != 2 || counts["never"] > 3 {
		t.Errorf("got the orders %v, expected 2 for late and at most 3 for never", counts)
	}

	t.Log("Traffic does not depend on the issuer.")
	_, _, err := i.Nomad.Jobs().Deregister(i.location.JobName(), false, nil)
	fixture.NoError(t, err)
	i.waitForIssuers(0, "")
	fixture.NoError(t, i.checkHosts("late", "shop"))
	i.requireDiagnostic(i.platform.TryRun("destroy").Errors, "Issuer is in use", i.formatHost("shop"))
	i.requirePlan(i.platform, "update "+issuerResource)
	i.platform.Apply()
	i.platform.RequireEmptyPlan()
}

// dnsScript is a program for the DNS provider "exec". Like a careless provider, it prints its credential.
const dnsScript = `#!/bin/sh
echo "using $DNS_TOKEN"
[ "$DNS_TOKEN" = ` + dnsCredential + ` ] || exit 1
[ "$1" != present ] || curl --silent --noproxy '*' --data "{\"host\": \"$2\", \"value\": \"$3\"}" "$DNS_API/set-txt"
`

func testIssuerDNSChallenge(t *testing.T, i testIssuer) {
	t.Parallel()
	script := filepath.Join(i.Nodes()[0].Dir, "..", "dns.sh")
	fixture.NoError(t, os.WriteFile(script, []byte(dnsScript), 0o755))
	apply := func(credential string, version int) {
		i.platform.Env = append(i.platform.Env, "TF_VAR_token="+credential)
		i.platform.Write("variable \"token\" { ephemeral = true }\n" + i.formatIssuer(`wildcards = ["*.apps.dns.test"]`,
			`key_type = "EC384"`,
			fmt.Sprintf(`eab = { key_id = "kid-1", hmac_key = %q }`, eabKey),
			fmt.Sprintf(`dns = { provider = "exec", resolvers = [%q], propagation_delay = "1s" }`, i.ca.DNSAddress),
			fmt.Sprintf(`env = { EXEC_PATH = %q, DNS_API = %q }`, script, i.ca.DNSAPIURL),
			fmt.Sprintf("env_wo = { DNS_TOKEN = var.token }\nenv_wo_version = %d", version))).Apply()
	}
	apply(dnsCredential+"-revoked", 1)
	failed := i.team.Write(i.formatServices("a.apps")).Apply()
	t.Log(i.requireDiagnostic(failed.Warnings, "Certificate is not issued yet", "exec"))
	visible := failed.String() + i.readTaskFiles(i.location.JobName(), "traefik/local/status.json")

	t.Log("New credentials end the backoff, and one wildcard serves its hosts.")
	apply(dnsCredential, 2)
	fixture.NoError(t, i.checkHosts("a.apps"))
	expectNoWarnings(t, i.team.Write(i.formatServices("a.apps", "b.apps", "shop")).Apply())
	fixture.NoError(t, i.checkHosts("a.apps", "b.apps", "shop"))
	i.requireOrders(map[string]int{"*.apps": 2, "shop": 1})
	expectNoWarnings(t, i.platform.RequireEmptyPlan())

	t.Log("No secret is in a job, a file outside the secrets directory, the state, or a variable that a team can read.")
	settings, _, err := i.Nomad.Variables().Read(i.location.Config().Settings, nil)
	fixture.NoError(t, err)
	visible += string(jobspec.Encode(i.GetJob(i.job))) + string(jobspec.Encode(i.GetJob(i.location.JobName()))) +
		i.readAllVariables(i.readPolicy("nomad-route.hcl"))
	state := readTextFile(t, filepath.Join(i.platform.Dir, "terraform.tfstate"))
	for description, secret := range map[string]string{
		"DNS credential": dnsCredential, "EAB key": eabKey, "account key": issuer.ParseSettings(settings).AccountKey[600:640],
		"certificate's key": strings.Split(i.readRecordItems("*.apps.dns.test")[acme.KeyItem], "\n")[1],
	} {
		if strings.Contains(visible, secret) || secret != eabKey && strings.Contains(state, secret) {
			t.Errorf("the %s is visible", description)
		}
		for _, node := range i.Nodes() {
			found, err := node.RunShell(t.Context(), `cd "$1/nomad/alloc" && ls */alloc/logs/* >/dev/null &&
				{ grep -rlF -D skip --exclude-dir=secrets -e "$2" . || true; }`, node.Dir, secret)
			if err != nil || found != "" {
				t.Errorf("the %s is in these files of %s: %s (error %v)", description, node.Name, found, err)
			}
		}
	}
}

func testIssuerLifecycle(t *testing.T, i testIssuer) {
	t.Parallel()
	t.Log("Without its policy, the issuer is rolled back.")
	_, err := i.Nomad.ACLPolicies().Delete(i.location.JobName(), nil)
	fixture.NoError(t, err)
	i.requireDiagnostic(i.platform.Write(i.formatIssuer()).TryRun("apply").Errors, "Issuer lacks its policy",
		i.location.Config().Records, "rolled back")
	i.allowTask()
	i.addRecords("shop")
	i.platform.Apply()
	i.team.Write(i.formatServices("shop")).Apply()

	t.Log("Another workspace can only import it.")
	other := i.NewWorkspace().Write(i.formatIssuer())
	i.requireDiagnostic(other.TryRun("apply").Errors, "Issuer already exists", "import")
	other.Import(issuerResource, i.job+"/lifecycle")
	expectNoWarnings(t, other.RequireEmptyPlan())

	t.Log("Drift of its job and of its descriptor is repaired.")
	i.editIssuerJob(func(job *nomad.Job) { job.TaskGroups[0].Tasks[0].Env = map[string]string{"EDITED": "1"} })
	i.requirePlan(other, "update "+issuerResource)
	other.Apply()
	_, err = i.Nomad.Variables().Delete(i.location.DescriptorPath(), nil)
	fixture.NoError(t, err)
	i.requirePlan(other, "update "+issuerResource)
	other.Apply()
	other.RequireEmptyPlan()
	i.requireOrders(map[string]int{"shop": 1})

	t.Log("A new key_type replaces the certificate.")
	other.Write(i.formatIssuer(`key_type = "RSA2048"`)).Apply()
	fixture.WaitUntil(t, func() error {
		leaf, err := i.getLeaf(t.Context(), i.Nodes()[0], "shop")
		if fixture.NoError(t, err); leaf.PublicKeyAlgorithm != x509.RSA {
			return fmt.Errorf("got a key of type %s", leaf.PublicKeyAlgorithm)
		}
		return nil
	})

	t.Log("An ingress_certificate takes precedence, but only in its pools.")
	uploaded := testCA.Issue(i.formatHost("shop"))
	certificates := i.NewWorkspace()
	certificates.Write(i.formatCertificate("shop", uploaded, `pools = ["other"]`)).Apply()
	fixture.NoError(t, i.checkHosts("shop"))
	certificates.Write(i.formatCertificate("shop", uploaded, `pools = ["main", "other"]`)).Apply()
	i.requirePresentedCertificate(i.https, i.formatHost("shop"), uploaded)
	expectNoWarnings(t, certificates.RequireEmptyPlan())
	other.Destroy()
}
