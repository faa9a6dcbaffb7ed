package diagnostics

import (
	"strings"
	"testing"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
)

func TestDescribeDowntime_DurationAndAvailability(t *testing.T) {
	for _, test := range []struct {
		maxParallel int
		nodes       map[string]int
		expected    string
	}{
		{1, map[string]int{"g": 3}, "The other nodes serve"},
		{1, map[string]int{"g": 1}, "runs on one node"},
		{3, map[string]int{"g": 3}, "all its nodes at once"},
		{0, map[string]int{"g": 3}, "all its nodes at once"},
		{1, nil, "Any other node serves"},
	} {
		got := describeDowntime([]ingress.RollingRestart{{Group: "g", DrainTimeout: 15 * time.Second,
			MaxParallel: test.maxParallel}}, test.nodes)
		if !strings.Contains(got, test.expected) || !strings.Contains(got, "about 25s") {
			t.Errorf("%+v: got %q, expected it to contain %q and \"about 25s\"", test, got, test.expected)
		}
	}
}
