package pool

import (
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func TestEvaluate_Routes(t *testing.T) {
	type status = protocol.Status
	withRoutesError := func(generation uint64, code string) *status {
		return &status{Generation: generation, RoutesError: &protocol.RoutesError{Code: code}}
	}
	withRouterError := func(router, message string) *status {
		return &status{Generation: 7, RouterErrors: []protocol.RouterError{{Router: router, Message: message}}}
	}
	withBackendError := func(service string) *status {
		return &status{Generation: 7, Backends: map[string]protocol.BackendStatus{service: {Error: "no listener"}}}
	}
	for name, c := range map[string]struct {
		status                              *status
		cause                               Cause
		isStale, isPermanent, isPropagating bool
	}{
		"no status":                 {cause: CauseNoStatus, isPropagating: true},
		"starting":                  {status: &status{}, cause: CausePending, isPropagating: true},
		"previous generation":       {status: &status{Generation: 6}, cause: CausePending, isPropagating: true},
		"two generations behind":    {status: &status{Generation: 5}, cause: CausePending, isStale: true},
		"same generation":           {status: &status{Generation: 7}},
		"later generation":          {status: &status{Generation: 10}},
		"outage after the load":     {status: withRoutesError(7, protocol.RoutesUnavailable)},
		"outage before the load":    {status: withRoutesError(6, protocol.RoutesUnavailable), cause: protocol.RoutesUnavailable},
		"forbidden since earlier":   {status: withRoutesError(2, protocol.RoutesForbidden), cause: protocol.RoutesForbidden, isStale: true},
		"outdated variable":         {status: withRoutesError(9, protocol.RoutesOutdated), cause: protocol.RoutesOutdated},
		"no socket":                 {status: withRoutesError(0, protocol.RoutesNoSocket), cause: "no_socket", isPermanent: true},
		"own router":                {status: withRouterError("shop", ""), cause: CauseRouter, isPermanent: true},
		"own router with a suffix":  {status: withRouterError("shop_wildcard", ""), cause: CauseRouter, isPermanent: true},
		"the pool's router":         {status: withRouterError("ingress_ping", ""), cause: CauseRouter, isPermanent: true},
		"another service's router":  {status: withRouterError("shop-2", "")},
		"a service named ingress":   {status: withRouterError("ingress_wildcard", "")},
		"path variant's middleware": {status: withRouterError("shop_variant1", "middleware does not exist")},
		"path variant's rule":       {status: withRouterError("shop_variant1", "parsing rule x"), cause: CauseRouter, isPermanent: true},
		"own backend":               {status: withBackendError("shop"), cause: CauseBackend},
		"another service's backend": {status: withBackendError("blog")},
		"unrelated dynamic_config":  {status: &status{Generation: 7, DynamicConfigError: "invalid"}},
	} {
		got := ReadinessTarget{Generation: 7, Service: "shop"}.Evaluate(c.status)
		if got.Cause != c.cause || (got.Reason == "") != (c.cause == "") || got.IsStale != c.isStale ||
			got.IsPermanent() != c.isPermanent || got.MayBePropagating() != c.isPropagating {
			t.Errorf("%s: got %+v, permanent %t and propagating %t, expected %+v", name, got, got.IsPermanent(), got.MayBePropagating(), c)
		}
	}
}

func TestEvaluate_DynamicConfigErrorOfTargetGeneration(t *testing.T) {
	for generation, expected := range map[uint64]Cause{6: CausePending, 7: CauseDynamicConfig} {
		status := &protocol.Status{Generation: generation, DynamicConfigError: "invalid"}
		if got := (ReadinessTarget{Generation: 7, DynamicConfig: true}).Evaluate(status); got.Cause != expected {
			t.Errorf("generation %d: got %+v, expected cause %s", generation, got, expected)
		}
	}
}

func TestEvaluate_Certificate(t *testing.T) {
	for name, c := range map[string]struct {
		targetIndex uint64
		loaded      protocol.CertificateStatus
		isReady     bool
	}{
		"same index":              {5, protocol.CertificateStatus{Path: "shop", Index: 5}, true},
		"later index":             {5, protocol.CertificateStatus{Path: "shop", Index: 6}, true},
		"earlier index":           {5, protocol.CertificateStatus{Path: "shop", Index: 4}, false},
		"another path":            {5, protocol.CertificateStatus{Path: "blog", Index: 5}, false},
		"removed":                 {0, protocol.CertificateStatus{Path: "blog", Index: 5}, true},
		"not removed":             {0, protocol.CertificateStatus{Path: "shop", Index: 5, InstanceID: "id"}, false},
		"not removed, without ID": {0, protocol.CertificateStatus{Path: "shop", Index: 5}, false},
		"removed and recreated":   {0, protocol.CertificateStatus{Path: "shop", Index: 9, InstanceID: "other"}, true},
	} {
		target := ReadinessTarget{Generation: 7, Certificate: &CertificateTarget{Path: "shop", InstanceID: "id", Index: c.targetIndex}}
		if got := target.Evaluate(&protocol.Status{Certificates: []protocol.CertificateStatus{c.loaded}}); (got.Cause == "") != c.isReady {
			t.Errorf("%s: got %+v, expected ready %t", name, got, c.isReady)
		}
	}
}
