package acceptance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// newCertificateTeam returns a workspace whose Nomad token has only the documented policy for one certificate.
func (s *testJob) newCertificateTeam(name string) *fixture.Workspace {
	return s.NewWorkspace(s.createNomadTokenEnv(s.readCertificatePolicy("nomad-certificate.hcl", name)))
}

// tryDefaultStore applies a new pool whose dynamic_config sets tls.stores.default, with only the documented policies.
func (s *testJob) tryDefaultStore() tf.Result {
	const store = `dynamic_config = "tls: {stores: {default: {defaultCertificate: {certFile: /a.pem, keyFile: /a.key}}}}"`
	policy := strings.Replace(s.readCertificatePolicy("nomad-dynamic-config.hcl", ""), "/pool-main", "/pool-other", 1)
	token := s.createNomadTokenEnv(policy + s.readPolicy("nomad-service.hcl"))
	return s.NewWorkspace(token).Write(s.formatPool("other", directAttribute, "spare_ports = 1", store)).TryRun("apply")
}

// readAllVariables returns the paths and items of every variable that a token with the given policy can list or read.
func (s *testJob) readAllVariables(policy string) string {
	s.t.Helper()
	options := &nomad.QueryOptions{AuthToken: strings.TrimPrefix(s.createNomadTokenEnv(policy), "NOMAD_TOKEN=")}
	listed, _, err := s.Nomad.Variables().List(options)
	fixture.NoError(s.t, err)
	var text strings.Builder
	for _, entry := range listed {
		items, _, err := s.Nomad.Variables().GetVariableItems(entry.Path, options)
		if err != nil && !strings.Contains(err.Error(), "403") {
			s.t.Fatal(err)
		}
		fmt.Fprintln(&text, entry.Path, items)
	}
	return text.String()
}

func TestAccCertificate_LeastPolicyReadsNoOtherKey(t *testing.T) {
	t.Parallel()
	s := newAppliedWebJob(t, secureControlPlane.Get(t), directAttribute)
	wildcard, blog := testCA.Issue("*.shop.test", "shop.test"), testCA.Issue("blog.test", "www.shop.test")
	platform := s.newCertificateTeam("wild").Write(s.formatCertificate("wild", wildcard, isDefault))
	platform.Apply()

	for _, file := range []string{"nomad-certificate.hcl", "nomad-dynamic-config.hcl"} {
		visible := s.readAllVariables(s.readCertificatePolicy(file, "blog"))
		s.assertNoPrivateKeys("the variables readable with "+file, visible, wildcard)
		if !strings.Contains(visible, "*.shop.test") {
			t.Errorf("%s does not show the other certificate's names", file)
		}
	}

	t.Log("Conflicts and wildcard overlaps are detected from metadata.")
	team := s.newCertificateTeam("blog")
	s.requireDiagnostic(team.Write(s.formatCertificate("blog", testCA.Issue("shop.test"))).TryRun("apply").Errors,
		"DNS name already has a certificate", `certificate "wild"`)
	s.requireDiagnostic(team.Write(s.formatCertificate("blog", blog, isDefault)).Plan().Warnings,
		"Job already has a default certificate", `certificate "wild"`)
	s.requireDiagnostic(team.Write(s.formatCertificate("blog", blog)).Apply().Warnings, "Another certificate's wildcard covers the name",
		"www.shop.test")
	team.RequireEmptyPlan()

	s.requireDiagnostic(s.tryDefaultStore().Errors, "Two default certificates", `"wild"`)

	t.Log("Destroy protection counts the other certificate's names.")
	s.NewWorkspace().Write(s.formatWebService("www", "www.shop.test")).Apply()
	blogService := s.NewWorkspace().Write(s.formatWebService("blog", "blog.test"))
	blogService.Apply()
	d := s.requireDiagnostic(team.TryRun("destroy").Errors, "Certificate is in use", "blog.test")
	if strings.Contains(d.Detail, "www.shop.test") {
		t.Errorf("the wildcard covers www.shop.test:\n%s", d)
	}
	blogService.Destroy()
	team.Destroy()
	remaining := s.readAllVariables(s.readCertificatePolicy("nomad-certificate.hcl", "blog"))
	if strings.Contains(remaining, s.job+"/blog") {
		t.Errorf("a variable of the destroyed certificate remains:\n%s", remaining)
	}
}

func TestAccCertificate_LeastPolicyBesideMissingMetadata(t *testing.T) {
	forEachPoolKind(t, testLeastPolicyBesideMissingMetadata)
}

func testLeastPolicyBesideMissingMetadata(t *testing.T, kind string) {
	s := newWebJob(t, fixture.Start(t, testenv.Options{Nodes: 1, Secure: true}), kind)
	_, err := s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{
		Name: "certificates", Rules: certificate.Policy(s.job, "default"), JobACL: &nomad.JobACL{Namespace: "default", JobID: s.job},
	}, nil)
	fixture.NoError(t, err)
	var released map[string]nomad.VariableItems
	fixture.NoError(t, json.Unmarshal([]byte(readTextFile(t, "testdata/released/0.3.0/variables.json")), &released))
	items := released["ingress/certificates/released/shop"]
	_, _, err = s.Nomad.Variables().Create(&nomad.Variable{Path: certificate.Prefix(s.job) + "shop", Items: items}, nil)
	fixture.NoError(t, err)
	shop := testenv.IssuedCertificate{ChainPEM: items["certificate_pem"], KeyPEM: items["private_key_pem"]}

	t.Log("Beside a default certificate that release 0.3.0 stored, a creation warns and a second default is rejected.")
	blog := testCA.Issue("blog.test")
	team := s.newCertificateTeam("blog").Write(s.formatCertificate("blog", blog))
	s.requireDiagnostic(team.Plan().Warnings, "Another certificate cannot be read", "their names: shop.")
	team.Apply(tf.PlanFile)
	s.requirePresentedCertificate(s.https, "blog.test", blog)
	s.requireDiagnostic(team.Write(s.formatCertificate("blog", blog, isDefault)).TryRun("apply").Errors,
		"Certificate metadata is missing", "default: shop.")
	s.requireDiagnostic(s.tryDefaultStore().Errors, "Certificate metadata is missing", "default: shop.")

	t.Log("That certificate's own workspace writes the metadata.")
	platform := s.newCertificateTeam("shop").Write(s.formatCertificate("shop", shop, isDefault))
	platform.Import("ingress_certificate.shop", s.job+"/shop")
	s.requirePlan(platform, "update ingress_certificate.shop")
	platform.Apply(tf.PlanFile)
	platform.RequireEmptyPlan()
	s.requireDiagnostic(team.Plan().Warnings, "Job already has a default certificate", `certificate "shop"`)

	t.Log("A writer that is killed between a certificate and its metadata blocks no other writer.")
	proxy := s.StartNomadProxy()
	renewed := testCA.Issue("blog.test")
	team.Env = append(team.Env, "NOMAD_ADDR="+proxy.URL)
	metadataWrite := s.interceptRequest(proxy, func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, certificate.MetadataPrefix(s.job))
	})
	run := team.Write(s.formatCertificate("blog", renewed)).Start("apply")
	metadataWrite.waitForRequest(run)
	run.Kill()
	news := testCA.Issue("news.test")
	s.requireDiagnostic(s.newCertificateTeam("news").Write(s.formatCertificate("news", news)).Apply().Warnings,
		"Another certificate cannot be read", "their names: blog.")
	s.requirePresentedCertificate(s.https, "news.test", news)
	s.requirePlan(team, "update ingress_certificate.blog")
	team.Apply(tf.PlanFile)
	expectNoWarnings(t, team.RequireEmptyPlan())
	s.requirePresentedCertificate(s.https, "blog.test", renewed)
}
