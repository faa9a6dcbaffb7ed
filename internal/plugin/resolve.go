package plugin

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A backendSet has the backends of routes, resolved with the inputs of one [inputs.backendsVersion]. It is immutable.
type backendSet struct {
	routes   *routeSet
	version  int
	backends map[string]*resolvedBackend
	statuses map[string]protocol.BackendStatus
	probes   map[string]probe
	// fingerprint changes only if the rendered services or transports do.
	fingerprint string
}

// A resolvedBackend is the rendering of one backend. Rendering is slow in Yaegi, so it is reused until its inputs change.
type resolvedBackend struct {
	// inputsKey and probesKey identify the inputs from which it was rendered.
	inputsKey, probesKey string
	isTCP, isUDP         bool
	services, transports map[string]json.RawMessage
	fingerprint          string
	probes               []probe
	status               protocol.BackendStatus
}

// resolveBackends returns previous if it is current. Otherwise it reuses the unchanged backends of previous and other, either
// of which may be nil.
func resolveBackends(routes *routeSet, in *inputs, previous, other *backendSet) *backendSet {
	if previous != nil && previous.routes == routes && previous.version == in.backendsVersion {
		return previous
	}
	cache := map[string]*resolvedBackend{}
	if previous != nil {
		cache = previous.backends
	} else if other != nil {
		cache = other.backends
	}
	set := &backendSet{
		routes: routes, version: in.backendsVersion, backends: map[string]*resolvedBackend{},
		statuses: map[string]protocol.BackendStatus{}, probes: map[string]probe{},
	}
	meshKey := digest(in.keys.Leaf.CertPEM+strings.Join(in.keys.Roots, "")) + in.readErrors[leafSubject] + in.readErrors[rootsSubject]
	fingerprints := []string{}
	for index, backend := range routes.spec.Backends {
		key := routes.backendTexts[index] + formatInputsKey(backend, in, meshKey)
		resolved := cache[backend.Service]
		if resolved == nil || resolved.inputsKey != key || resolved.probesKey != formatProbesKey(resolved.probes, in) {
			resolved = renderBackend(backend, routes, in)
			resolved.inputsKey = key
			resolved.probesKey = formatProbesKey(resolved.probes, in)
		}
		set.backends[backend.Service] = resolved
		set.statuses[backend.Service] = resolved.status
		fingerprints = append(fingerprints, resolved.fingerprint)
		for _, p := range resolved.probes {
			set.probes[p.key] = p
		}
	}
	set.fingerprint = strings.Join(fingerprints, "")
	return set
}

func formatInputsKey(backend protocol.Backend, in *inputs, meshKey string) string {
	key := strconv.FormatBool(in.listeningPorts[backend.UpstreamPort])
	for _, share := range backend.Shares {
		shareKey := formatShareKey(share)
		if d := in.destinations[shareKey]; d != nil {
			key += " " + d.Digest
		} else {
			key += " unread " + in.readErrors[shareKey]
		}
		if share.Discovery == protocol.Mesh {
			key += meshKey
		}
	}
	return key
}

func formatProbesKey(probes []probe, in *inputs) string {
	key := ""
	for _, p := range probes {
		key += getProbeError(p, in) + "\n"
	}
	return key
}

// getProbeError returns "" only if the probe has passed.
func getProbeError(p probe, in *inputs) string {
	message, isComplete := in.probeErrors[p.key]
	if !isComplete {
		return "its first health check has not completed"
	}
	return message
}

func listUnreadMeshSubjects(k keys) []string {
	var subjects []string
	if !spiffeIDPattern.MatchString(k.Leaf.ServiceURI) {
		subjects = append(subjects, leafSubject)
	}
	if len(k.Roots) == 0 {
		subjects = append(subjects, rootsSubject)
	}
	return subjects
}

func formatUnreadError(description, subject string, in *inputs) string {
	cause := in.readErrors[subject]
	if cause == "" {
		cause = "the agent has not responded"
	}
	return truncateError("cannot read " + description + ": " + cause)
}

func listHealthyAddresses(instances []protocol.InstanceStatus) []string {
	var addresses []string
	for _, instance := range instances {
		if instance.Error == "" {
			addresses = append(addresses, instance.Address)
		}
	}
	return addresses
}
