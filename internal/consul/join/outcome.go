package join

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	consulapi "github.com/hashicorp/consul/api"
)

// An Outcome is the result of one address or one discovery query in a round.
type Outcome struct { //nolint:errname // It is mostly a list element, and only rarely returned as an error.
	Source  string
	Message string

	permanent    bool // A retry would produce the same outcome.
	inconclusive bool // Not a failure if the target is a member after the round.
}

func (o Outcome) Error() string { return o.Source + ": " + o.Message }

// Outcomes is a list of outcomes that formats as bullet points.
type Outcomes []Outcome

func (outcomes Outcomes) String() string {
	lines := make([]string, len(outcomes))
	for i, o := range outcomes {
		lines[i] = "  - " + o.Error()
	}
	return strings.Join(lines, "\n")
}

// A permanentFailure is a join error that a retry cannot fix, identified by a substring of Consul's message.
type permanentFailure struct{ substring, explanation string }

var permanentFailures = []permanentFailure{
	{"wrong datacenter", "That agent is in another datacenter. Only servers join across datacenters, with wan = true."},
	{"conflicting node ID", "Two agents have the same node ID, for example because a data directory is copied. Remove the " +
		"node-id file from one, restart it, and run consul force-leave -prune on its name if the cluster lists it."},
	{"Join after Leave or Shutdown", "The agent has left the gossip pool, which a client does when another agent has its " +
		"node name. Give it a unique node_name, and restart it."},
	{"No installed keys could decrypt", "The two agents have different gossip keys. Give this one the cluster's encrypt key, " +
		"remove serf/*.keyring from its data directory, and restart it."},
	{"encryption is not configured", "Only one of the two agents has a gossip key. Give both the same encrypt key."},
	{"remote state is not encrypted", "That agent has no gossip key, or this is not its gossip port. Check the port, and give " +
		"both the same encrypt key."},
	{"invalid msgType", "This is not a gossip port; it may be the HTTP port. Gossip is usually on 8301, or 8302 for the WAN."},
	{"is not a server", "This is a LAN gossip port. The WAN gossip port is usually 8302."},
	{"WAN join is disabled", "This datacenter federates through mesh gateways, which replace a WAN join."},
}

var errorCountPattern = regexp.MustCompile(`^\d+ errors? occurred:\s*\* `)

// newFailureOutcome returns the outcome of a join to address that failed with err.
func newFailureOutcome(address Address, err error) Outcome {
	status, ok := errors.AsType[consulapi.StatusError](err)
	if !ok || status.Code != http.StatusInternalServerError {
		return Outcome{Source: address.String(), Message: err.Error()}
	}

	// Consul returns one error for each IP address of a name. The failure is permanent only if all of them are.
	parts := strings.Split(errorCountPattern.ReplaceAllString(status.Body, ""), "\n\t* ")
	outcome := Outcome{Source: address.String(), permanent: true}
	var explanations []string
	for i, part := range parts {
		parts[i] = strings.TrimPrefix(strings.TrimSpace(part), "Failed to join "+address.String()+": ")
		index := slices.IndexFunc(permanentFailures, func(f permanentFailure) bool { return strings.Contains(part, f.substring) })
		if index < 0 {
			outcome.permanent = false
		} else if !slices.Contains(explanations, permanentFailures[index].explanation) {
			explanations = append(explanations, permanentFailures[index].explanation)
		}
	}
	outcome.Message = strings.Join(parts, "; ")
	if len(explanations) > 0 {
		outcome.Message += ". " + strings.Join(explanations, " ")
	}
	return outcome
}
