package join

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	discover "github.com/hashicorp/go-discover"
)

type cloudFunc func() ([]string, error)

func (f cloudFunc) Addrs(map[string]string, *log.Logger) ([]string, error) { return f() }
func (cloudFunc) Help() string                                             { return "" }

func newStaticCloud(hosts ...string) cloudFunc { return func() ([]string, error) { return hosts, nil } }

// registerFakeCloud registers cloud as a go-discover provider until the test ends, and returns a query for it.
func registerFakeCloud(t *testing.T, cloud cloudFunc) Query {
	name := rand.Text()
	discover.Providers[name] = cloud
	t.Cleanup(func() { delete(discover.Providers, name) })
	return Query{"provider": name}
}

func formatList[T any](list []T) string { return fmt.Sprint(list) }

func TestResolveTargets_DefaultPortAndDeduplication(t *testing.T) {
	targets := resolveTargets(t.Context(), []Address{{"10.0.0.1", 0}, {"10.0.0.1", 8302}, {"10.0.0.1", 9302}, {"::1", 0}}, 8302)
	if got, expected := formatList(targets), "[10.0.0.1:8302 10.0.0.1:9302 [::1]:8302]"; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
	if got := formatList(targets[2].endpoints); got != "[[::1]:8302]" {
		t.Errorf("got endpoints %s for ::1, expected [[::1]:8302]", got)
	}
}

func TestDiscovery_SlowQueryDoesNotBlockStaticAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var callCount atomic.Int32
		d := newDiscovery([]Query{registerFakeCloud(t, func() ([]string, error) {
			callCount.Add(1)
			time.Sleep(8 * time.Second)
			return []string{"10.0.0.2"}, nil
		})})
		static := []Address{{Host: "10.0.0.1"}}

		addresses, failures := d.runRound(t.Context(), static)
		if formatList(addresses) != "[10.0.0.1]" || len(failures) != 1 || failures[0].Message != "no response yet" {
			t.Errorf("first round: got %v and %v, expected the static address and a pending query", addresses, failures)
		}
		addresses, failures = d.runRound(t.Context(), static)
		if formatList(addresses) != "[10.0.0.1 10.0.0.2]" || len(failures) > 0 || callCount.Load() != 1 {
			t.Errorf("second round: got %v and %v after %d calls, expected both addresses after 1", addresses, failures, callCount.Load())
		}
	})
}

func TestDiscovery_WaitsUntilTimeoutWithoutAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		unblock := make(chan struct{})
		defer synctest.Wait() // The query outlives its round, and must return before its provider is unregistered.
		defer close(unblock)
		d := newDiscovery([]Query{registerFakeCloud(t, func() ([]string, error) { <-unblock; return nil, nil })})

		start := time.Now()
		if addresses, failures := d.runRound(ctx, nil); len(addresses) > 0 || len(failures) != 1 || time.Since(start) != time.Minute {
			t.Errorf("got %v and %v after %s, expected one failure after 1m", addresses, failures, time.Since(start))
		}
	})
}
