package pool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/sets"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func newHTTPService(name string) traefik.Route {
	return traefik.Route{
		Name: name, Destination: jobspec.Destination{Name: name}, Protocol: traefik.HTTP,
		Web: traefik.Web{Hosts: []string{name + ".example.com"}},
	}
}

func TestPut_UnavailablePort(t *testing.T) {
	p := newTestPool(t, Spec{Ports: []int{5432, 6379}, SparePorts: 1, HTTPPort: 80},
		newTCPService("db", 5432, "db"), newTCPService("spare", 0, "db"))
	for expected, s := range map[string]traefik.Route{
		`service "db" uses port 5432 of pool "main"`:                        newTCPService("new", 5432, "new"),
		`pool "main" has no port 80 for a service. Its free ports are 6379`: newTCPService("new", 80, "new"),
		`pool "main" would need more than its 1 spare ports`:                newTCPService("new", 0, "new"),
		`pool "main" has no https_port`:                                     newHTTPService("new"),
	} {
		if _, err := p.Put("", s); err == nil || err.Error() != expected {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestPut_ReusesReleasedSparePortLast(t *testing.T) {
	p := newTestPool(t, Spec{SparePorts: 3}, newTCPService("a", 0, "a")).Remove("a")
	var got []int
	for _, name := range []string{"b", "c", "d"} {
		var err error
		p, err = p.Put("", newTCPService(name, 0, name))
		requireNoError(t, err)
		s, _ := p.Service(name)
		got = append(got, s.Port)
	}
	if expected := []int{10001, 10002, 10000}; !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestConfigure_PreservesUsedPorts(t *testing.T) {
	p := newTestPool(t, Spec{Ports: []int{5432}, SparePorts: 3, HTTPSPort: 443},
		newTCPService("db", 5432, "db"), newTCPService("x", 10002, "x"), newHTTPService("shop"))
	for name, c := range map[string]struct {
		edit   func(*Spec)
		spares []int
		err    string
	}{
		"more spares":         {edit: func(s *Spec) { s.SparePorts = 4 }, spares: []int{10000, 10001, 10002, 10003}},
		"fewer spares":        {edit: func(s *Spec) { s.SparePorts = 1 }, spares: []int{10002}},
		"a spare is named":    {edit: func(s *Spec) { s.Ports = []int{5432, 10002} }, spares: []int{10000, 10001, 10003}},
		"another shared port": {edit: func(s *Spec) { s.HTTPSPort = 8443 }, spares: []int{10000, 10001, 10002}},
		"no spares":           {edit: func(s *Spec) { s.SparePorts = 0 }, err: `service "x" uses port 10002`},
		"no named port":       {edit: func(s *Spec) { s.Ports = nil }, err: `service "db" uses port 5432`},
		"no shared port":      {edit: func(s *Spec) { s.HTTPSPort = 0 }, err: `service "shop" uses port 443`},
		"used spare removed":  {edit: func(s *Spec) { s.HealthPort = 10002 }, err: `service "x" uses port 10002`},
		"duplicate port":      {edit: func(s *Spec) { s.HealthPort = 5432 }, err: "port 5432 twice"},
		"too many":            {edit: func(s *Spec) { s.SparePorts = 99 }, err: "more than its 100 ports"},
	} {
		t.Run(name, func(t *testing.T) {
			spec := p.Spec
			c.edit(&spec)
			got, err := p.Configure(spec, chooseLowestPort)
			if (err != nil) != (c.err != "") || err != nil && !strings.Contains(err.Error(), c.err) {
				t.Fatalf("got %v, expected %q", err, c.err)
			}
			if !slices.Equal(sets.Sorted(got.Spares), c.spares) {
				t.Errorf("got spare ports %v, expected %v", got.Spares, c.spares)
			}
		})
	}
}

func TestPool_DestinationAndSizeLimits(t *testing.T) {
	var services []traefik.Route
	for i := range MaxDestinations {
		services = append(services, newHTTPService(fmt.Sprint("s", i)))
	}
	p := newTestPool(t, Spec{HTTPPort: 80, HTTPSPort: 443}, services...)
	job := renderJob(t, p)

	_, err := p.Put("", newHTTPService("more"))
	if limitErr, _ := errors.AsType[*LimitError](err); jobspec.Deref(limitErr).Limit != DestinationLimit {
		t.Errorf("got %v for one more destination, expected the destination limit", err)
	}
	_, err = p.Put("s0", newHTTPService("more"))
	requireNoError(t, err)

	large := newHTTPService("large")
	large.Destination.Name = "s0"
	large.RequestHeaders = map[string]string{"X-Large": strings.Repeat("x", MaxBytes)}
	p, err = p.Put("", large)
	requireNoError(t, err)
	_, err = p.Attach(job, testGroup).Attachments[testGroup].Content.Encode()
	if limitErr, _ := errors.AsType[*LimitError](err); jobspec.Deref(limitErr).Limit != SizeLimit {
		t.Errorf("got %v for a header of MaxBytes, expected the size limit", err)
	}
}

// All destinations hash to three adjacent ports, which forces chooseLocalPort to probe.
func TestLocalPort_NeverReassigned(t *testing.T) {
	var collidingNames []string
	for i := 0; len(collidingNames) < 8; i++ {
		if name := fmt.Sprint("d", i); (Pool{}).chooseLocalPort(jobspec.Destination{Name: name}) < firstLocalPort+3 {
			collidingNames = append(collidingNames, name)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		p := newTestPool(t, Spec{SparePorts: 4})
		destinationByPort := map[int]jobspec.Destination{}
		job := renderJob(t, p)
		p.Generation = 1
		staticSpecDigest := findComponents(job.TaskGroups[0]).hashStaticSpec()
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			name := rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "service")
			before := p
			snapshot := string(jobspec.Encode(before))
			if rapid.Bool().Draw(t, "remove") {
				p = p.Remove(name)
			} else {
				current, _ := p.Service(name)
				var err error
				p, err = p.Put(current.Name, newTCPService(name, current.Port, rapid.SampledFrom(collidingNames).Draw(t, "destination")))
				requireNoError(t, err)
			}
			if string(jobspec.Encode(before)) != snapshot {
				t.Fatal("got a mutated receiver, expected the edit to return a copy")
			}

			requireStableUpstreams(t, before, p)
			for _, u := range p.Upstreams {
				if d, ok := destinationByPort[u.Port]; ok && d != u.Destination {
					t.Fatalf("got destination %v on port %d, expected %v", u.Destination, u.Port, d)
				}
				destinationByPort[u.Port] = u.Destination
			}

			job = writePool(t, job, p, rapid.Bool().Draw(t, "keep retired upstreams"))
			p.Generation++
			read, drift := readPool(t, job)
			diff := cmp.Diff(p, read, cmpopts.EquateEmpty())
			if diff != "" || drift.Any() || findComponents(job.TaskGroups[0]).hashStaticSpec() != staticSpecDigest {
				t.Fatalf("got drift %+v and diff %s, expected an exact round trip and the same static spec", drift, diff)
			}
		}
	})
}

// requireStableUpstreams fails unless current has one upstream per destination, on the same local port as in previous.
func requireStableUpstreams(t *rapid.T, previous, current Pool) {
	t.Helper()
	var destinations []string
	for _, s := range current.Services {
		destinations = append(destinations, s.Destination.Name)
		if expected := previous.LocalPort(s.Destination); expected != 0 && expected != current.LocalPort(s.Destination) {
			t.Fatalf("got local port %d for %v, expected %d", current.LocalPort(s.Destination), s.Destination, expected)
		}
	}
	if len(sets.Sorted(destinations)) != len(current.Upstreams) {
		t.Fatalf("got upstreams %v, expected one for each of %v", current.Upstreams, destinations)
	}
}

func TestEpoch_IncrementsAtRetiredPortLimit(t *testing.T) {
	p := newTestPool(t, Spec{SparePorts: 1}, newTCPService("a", 0, "first"))
	job := renderJob(t, p)
	changes := 0
	for ; p.Epoch == 0; changes++ {
		var err error
		p, err = p.Put("a", newTCPService("a", 0, fmt.Sprint("d", changes)))
		requireNoError(t, err)
	}
	written := writePool(t, job, p, true)
	if read, drift := readPool(t, written); changes != maxRetiredPorts || read.Epoch != 1 || drift.Any() {
		t.Errorf("got epoch %d and drift %+v after %d changes, expected epoch 1 after %d", read.Epoch, drift, changes, maxRetiredPorts)
	}
	if specID := job.TaskGroups[0].Meta[metaSpecID]; written.TaskGroups[0].Meta[metaSpecID] == specID {
		t.Errorf("got spec ID %s in both epochs, expected a new one, which replaces the allocations", specID)
	}
}
