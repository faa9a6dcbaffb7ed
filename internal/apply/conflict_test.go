package apply

import (
	"slices"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
)

func TestWaitGraph_CancelsOnlyCycles(t *testing.T) {
	// "1ab" means that in job 1, service a waits for a port of service b.
	for waits, expected := range map[string]string{
		"1ab":             "",
		"1ab 1bc":         "",
		"1ab 1ba":         "ab",
		"1ab 2ba":         "",
		"1ab 1bc 1ca":     "abc",
		"1xa 1ab 1ba":     "ab",
		"1ab 1ba 1xa":     "ab",
		"1ab 1ac 1ba":     "",
		"1ab 1cd 1dc 1bc": "cd",
	} {
		var graph waitGraph
		var canceled []string
		for wait := range strings.FieldsSeq(waits) {
			job, service, holder := wait[:1], wait[1:2], wait[2:]
			graph.addEdge(waiter{jobclient.Ref{Name: job}, service}, waitEdge{holder, func(error) { canceled = append(canceled, service) }})
		}
		if slices.Sort(canceled); strings.Join(canceled, "") != expected {
			t.Errorf("%s: got canceled waits %q, expected %q", waits, canceled, expected)
		}
	}
}
