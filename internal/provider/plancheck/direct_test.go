package plancheck

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/consul/catalog"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestListRegistryProblems_MatchesNameAndTag(t *testing.T) {
	registry := map[string][]string{"shop": {"blue"}, "bare": nil}
	for share, expected := range map[protocol.Share]string{
		{Name: "shop"}: "", {Name: "bare"}: "", {Name: "shop", Tag: "blue"}: "",
		{Name: "shop", Tag: "Blue"}: summaryTagNotFound, {Name: "cart"}: summaryNotFound,
	} {
		if got := joinSummaries(listRegistryProblems(registry, jobclient.Ref{}, []protocol.Share{share}, "destination",
			"")); got != expected {
			t.Errorf("%+v: got %q, expected %q", share, got, expected)
		}
	}
}

func TestCheckHTTP2Support_RequiredForGRPC(t *testing.T) {
	for _, test := range []struct {
		result   catalog.Result
		rejected bool
	}{
		{catalog.Result{Protocol: "tcp"}, true}, {catalog.Result{Protocol: "http"}, true}, {catalog.Result{Protocol: "http2"}, false},
		{catalog.Result{Protocol: "grpc"}, false}, {catalog.Result{Protocol: "tcp", Native: true}, false}, {catalog.Result{}, false},
	} {
		if rejected := checkHTTP2Support(traefik.GRPC, test.result, "") != nil; rejected != test.rejected {
			t.Errorf("%+v: gRPC rejected: got %t, expected %t", test.result, rejected, test.rejected)
		}
		if problem := checkHTTP2Support(traefik.HTTP, test.result, ""); problem != nil {
			t.Errorf("%+v: HTTP: got %q, expected no problem", test.result, problem.Summary)
		}
	}
}
