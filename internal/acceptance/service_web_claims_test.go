package acceptance

import (
	"fmt"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccService_ConcurrentHostConflict(t *testing.T) {
	forEachPoolKind(t, testConcurrentHostConflict)
}

func testConcurrentHostConflict(t *testing.T, kind string) {
	s := newWebJob(t, controlPlane.Get(t), kind)
	var teams []*fixture.Workspace
	for i, host := range []string{"shop.test", "SHOP.test", "shop.test."} {
		w := s.NewWorkspace().Write(s.formatWebService(fmt.Sprint("team", i), host, formatPathPrefix("/api"+strings.Repeat("/", i%2))))
		w.Plan()
		teams = append(teams, w)
	}
	var runs []*tf.Run
	for _, w := range teams {
		runs = append(runs, w.Start("apply", tf.PlanFile))
	}
	var winners []string
	var rejections []tf.Diagnostics
	for i, run := range runs {
		if result := run.Wait(); result.Err == nil {
			winners = append(winners, fmt.Sprint("team", i))
		} else {
			rejections = append(rejections, result.Errors)
		}
	}
	if len(winners) != 1 {
		t.Fatalf("got the successful applies %q, expected exactly one", winners)
	}
	conflictPhrase := fmt.Sprintf(`host "shop.test/api" belongs to service %q`, winners[0])
	for _, errors := range rejections {
		if d := s.requireDiagnostic(errors, "Host already in use", conflictPhrase); d.Attribute() != "hosts" {
			t.Errorf("the error is not on hosts:\n%s", d)
		}
	}

	duplicate := s.NewWorkspace().Write(s.formatWebService("one", "twice.test") + s.formatWebService("two", "Twice.test"))
	s.requireDiagnostic(duplicate.Plan().Warnings, "Duplicate claim", `host "twice.test"`)

	late := s.NewWorkspace().Write(s.formatWebService("late", "shop.test", `tls = "passthrough"`))
	s.requireDiagnostic(late.Plan().Warnings, "Host already in use", winners[0], "needs the entire host")
	late.Write(s.formatWebService("late", "shop.test", `tls = "none"`))
	s.requireDiagnostic(late.Plan().Warnings, "Host already in use", winners[0], `tls = "terminate"`)
}

func TestAccService_TrafficShiftWarnings(t *testing.T) {
	forEachPoolKind(t, testTrafficShiftWarnings)
}

func testTrafficShiftWarnings(t *testing.T, kind string) {
	const shiftSummary, exposureSummary = "Change takes requests from another service",
		"Requests shift to a service with less access control"
	s := newWebJob(t, controlPlane.Get(t), kind)
	shop, admin := s.NewWorkspace().Write(s.formatWebService("shop", "*.shop.test")), s.NewWorkspace()
	shop.Apply()
	expectNoShiftWarning := func(plan tf.Result) {
		t.Helper()
		for _, summary := range []string{shiftSummary, exposureSummary} {
			if d, found := plan.Warnings.Find(summary); found {
				t.Errorf("the plan warns:\n%s", d)
			}
		}
	}

	admin.Write(s.formatWebService("admin", "www.shop.test", formatPathPrefix("/admin"), formatBasicAuthUsers("alice")))
	s.requireDiagnostic(admin.Plan().Warnings, shiftSummary, `www.shop.test/admin of pool "main", from service "shop" to "admin"`)
	admin.Apply(tf.PlanFile)

	const shiftPhrase = `from service "admin" to "shop", which lacks its basic_auth_users`
	s.requireDiagnostic(admin.Plan("-destroy").Warnings, exposureSummary, shiftPhrase)
	admin.Plan("-replace=ingress_service.admin")
	s.requireDiagnostic(admin.Write(s.formatWebService("admin", "www.shop.test", formatPathPrefix("/staff"),
		formatBasicAuthUsers("alice"))).Plan().Warnings, exposureSummary, shiftPhrase)
	expectNoShiftWarning(admin.Write(s.formatWebService("admin", "www.shop.test", formatPathPrefix("/admin"),
		formatBasicAuthUsers("bob"))).Plan())
	expectNoShiftWarning(shop.Plan("-destroy"))

	t.Log("With one backend for both services, a replacement would briefly expose /admin.")
	admin.Write(s.formatWebService("admin", "www.shop.test", formatPathPrefix("/admin"), formatBasicAuthUsers("alice"),
		formatDestination("shop"))).Apply()
	s.requireDiagnostic(admin.TryRun("plan", "-replace=ingress_service.admin").Errors, "Replacement would drop access control", shiftPhrase)

	t.Log("A tainted service causes only a warning, because Terraform plans its destroy in the same way.")
	admin.Run("taint", "ingress_service.admin")
	s.requireDiagnostic(admin.Plan().Warnings, exposureSummary, shiftPhrase)
	admin.Destroy()
}

func TestAccService_GRPCReadTimeoutWarning(t *testing.T) {
	forEachPoolKind(t, testGRPCReadTimeoutWarning)
}

func testGRPCReadTimeoutWarning(t *testing.T, kind string) {
	const summary = "Pool limits gRPC streams"
	s := newWebJob(t, controlPlane.Get(t), kind)
	destination := fixture.UniqueName("rpc")
	defaults := &consul.ServiceConfigEntry{Kind: consul.ServiceDefaults, Name: destination, Protocol: "grpc"}
	_, _, err := s.Consul.ConfigEntries().Set(defaults, nil)
	fixture.NoError(t, err)
	grpc := `protocol = "grpc"` + "\n" + formatDestination(destination)
	w := s.NewWorkspace().Write(s.formatWebService("rpc", "rpc.test", grpc))
	s.requireDiagnostic(w.Plan().Warnings, summary, `Pool "main" gives a client 1m`, `read_timeout = "0s"`)
	s.requireDiagnostic(w.Apply(tf.PlanFile).Warnings, summary)

	s.addWebPool("patient", kind, `read_timeout = "0s"`)
	if d, found := w.Write(s.formatPooledService("patient", "rpc", formatHosts("rpc.test"), grpc)).Apply().Warnings.Find(summary); found {
		t.Errorf("unexpected warning for a pool without a read timeout:\n%s", d)
	}
}

func TestAccService_HostTransferAndSwap(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	forEachPoolKind(t, testHostTransferAndSwap)
}

func testHostTransferAndSwap(t *testing.T, kind string) {
	s := newWebJob(t, controlPlane.Get(t), kind)
	w := s.NewWorkspace().Write(s.formatWebService("old", "a.test") + s.formatWebService("other", "b.test"))
	w.Apply()
	w.Write(s.formatWebService("new", "a.test") + s.formatWebService("other", "b.test")).Apply()
	if got := s.readService("new").Web.Hosts; fmt.Sprint(got) != "[a.test]" {
		t.Fatalf("got the hosts %q, expected a.test", got)
	}
	s.requireApplyRejected(w.Write(s.formatWebService("new", "b.test")+s.formatWebService("other", "a.test")),
		"Hosts cannot be swapped", "hosts", "two steps")
}
