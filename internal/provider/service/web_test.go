package service

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestServicePlan_PortProtocolAndTLSFromHosts(t *testing.T) {
	hosts := types.SetValueMust(types.StringType, tfvalue.StringValues([]string{"a.test"}))
	newService := func(pool string, hosts types.Set, tls types.String) model {
		return model{Pool: tfvalue.StringOrNull(pool), webModel: webModel{Hosts: hosts, TLS: tls}}
	}
	noHosts := types.SetNull(types.StringType)
	toString := tfvalue.StringOrNull
	shared, dedicated := newService("main", hosts, toString("terminate")), newService("main", noHosts, toString(""))
	shared.Port, dedicated.Port = tfvalue.IntOrNull(443), tfvalue.IntOrNull(5432)

	for name, tc := range map[string]struct {
		config, state model
		expected      string
	}{
		"a creation":      {newService("main", hosts, toString("")), model{}, `<unknown> "http" "terminate"`},
		"no change":       {newService("main", hosts, toString("")), shared, `443 "http" "terminate"`},
		"passthrough":     {newService("main", hosts, toString("Passthrough")), shared, `443 "tcp" "Passthrough"`},
		"no TLS":          {newService("main", hosts, toString("none")), shared, `<unknown> "http" "none"`},
		"another pool":    {newService("other", hosts, toString("")), shared, `<unknown> "http" "terminate"`},
		"the first hosts": {newService("main", hosts, toString("")), dedicated, `<unknown> "http" "terminate"`},
		"no more hosts":   {newService("main", noHosts, toString("")), shared, `<unknown> "tcp" <null>`},
		"never hosts":     {newService("main", noHosts, toString("")), dedicated, `5432 "tcp" <null>`},
		"unknown hosts":   {newService("main", types.SetUnknown(types.StringType), toString("")), shared, `<unknown> <unknown> <unknown>`},
		"an unknown tls":  {newService("main", hosts, types.StringUnknown()), shared, `<unknown> <unknown> <unknown>`},
	} {
		p := servicePlan{config: tc.config, state: tc.state}
		if got := fmt.Sprint(p.planPort(), p.planProtocol(), p.planTLS()); got != tc.expected {
			t.Errorf("%s: got port, protocol and tls %s, expected %s", name, got, tc.expected)
		}
	}
}

// newCompleteWeb returns a normalized value in which every field that webModel refreshes is set.
func newCompleteWeb() traefik.Web {
	return traefik.Web{
		Hosts: []string{"a.test"}, TLS: traefik.NoTLS, TLSOptions: "mtls@file", PathPrefix: "/a", StripPathPrefix: true,
		BasicAuthUsers: []string{"a:b"}, RateLimit: 5, Middlewares: []string{"sso@file", "cors@file"},
		RequestHeaders: map[string]string{"A": "b"}, ResponseHeaders: map[string]string{"C": ""},
		Redirect: traefik.Redirect{To: "https://b.test", Permanent: true}, AllowEncodedSlash: true,
	}
}

func TestWebModel_RoundTrip(t *testing.T) {
	expected := newCompleteWeb()
	state := webModel{}.refreshWeb(expected)
	if got := state.toWeb(); !reflect.DeepEqual(got, expected) {
		t.Errorf("got %+v, expected %+v", got, expected)
	}
	values, removed := state.requestSettingValues(), state.refreshWeb(traefik.Web{}).requestSettingValues()
	for name := range requestSettings {
		if value, ok := values[name]; !ok || value.IsNull() {
			t.Errorf("%s: got %v, expected a value from newCompleteWeb, refreshedWeb and requestSettingValues", name, value)
		} else if !removed[name].IsNull() {
			t.Errorf("%s after its removal from the service: got %s, expected null", name, removed[name])
		}
	}
}

func TestWebModel_RefreshKeepsEquivalentValues(t *testing.T) {
	stringType := types.StringType
	current := traefik.Web{PathPrefix: "/a", RateLimit: 5, ResponseHeaders: map[string]string{"X-A": "b"}}
	state := webModel{
		PathPrefix:      types.StringValue("/a/"),
		StripPathPrefix: types.BoolValue(false),
		RateLimit:       types.Int64Unknown(),
		BasicAuthUsers:  types.SetValueMust(stringType, nil),
		Middlewares:     types.ListValueMust(stringType, nil),
		RequestHeaders:  types.MapValueMust(stringType, nil),
		ResponseHeaders: types.MapValueMust(stringType, map[string]attr.Value{"x-a": types.StringValue("b")}),
		Redirect:        types.ObjectUnknown(redirectTypes),
	}
	expected := state.requestSettingValues()
	expected["rate_limit"] = types.Int64Value(5)
	for name, got := range state.refreshWeb(current).requestSettingValues() {
		if !got.Equal(expected[name]) {
			t.Errorf("%s: got %s, expected %s", name, got, expected[name])
		}
	}
}

func TestModel_MatchesSchema(t *testing.T) {
	var complete ingress.Service
	complete.Web = newCompleteWeb()
	complete.Backend = traefik.Backend{
		Port: 8080, ProxyProtocol: 2,
		TLS:   &traefik.BackendTLS{ServerName: "a.test", Insecure: true},
		Split: []traefik.Share{{Destination: "a", Tag: "v1", Weight: 1}, {Destination: "b"}},
	}
	for name, expected := range map[string]ingress.Service{"empty": {}, "complete": complete} {
		state := tfsdk.State{Schema: handler{}.Schema(t.Context())}
		diags := state.Set(t.Context(), newModel(jobclient.Ref{}, expected))
		var decoded model
		if diags.Append(state.Get(t.Context(), &decoded)...); diags.HasError() {
			t.Fatalf("%s: got %v, expected no error", name, diags)
		}
		if got := decoded.toService(); !reflect.DeepEqual(got.Web, expected.Web) || !reflect.DeepEqual(got.Backend, expected.Backend) {
			t.Errorf("%s: got %+v, expected %+v", name, got, expected)
		}
	}
}
