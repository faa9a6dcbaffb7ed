package join

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	consulapi "github.com/hashicorp/consul/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

// Warnings about an agent that counts as joined.
var (
	// ErrNoLeader indicates that the cluster has no leader, so its catalog cannot be queried yet.
	ErrNoLeader = errors.New("the cluster has no leader")
	// ErrLocalToken indicates a token that the agent accepts and its servers reject.
	ErrLocalToken = errors.New("the token is valid only on the agent itself")
	// ErrStaleNodeID indicates a node that lost its data and restarted before the cluster detected its failure.
	ErrStaleNodeID = errors.New("the catalog still has the node's name under its former ID")
)

// Reasons that the catalog does not count an agent as a member.
var (
	errNameConflict    = errors.New("another agent has its node name")
	errNotInCatalog    = errors.New("the catalog does not list it at its address")
	errFailedInCatalog = errors.New("the catalog lists it as failed")
)

// pollInterval is the delay between two requests to an agent during a wait.
const pollInterval = 200 * time.Millisecond

// electionTimeout bounds the wait for a leader. An election takes up to ten seconds with Consul's default timing.
const electionTimeout = 15 * time.Second

// A catalogEntry is the catalog's record for a node name.
type catalogEntry struct {
	id    string
	ip    netip.Addr
	alive bool
}

// checkMember returns an error unless e shows self as alive, with the same IP address and node ID.
func (e catalogEntry) checkMember(self member) error {
	sameIP, sameID := e.ip == self.address.Addr(), e.id == self.id
	switch {
	case e.alive && !sameIP && !sameID:
		return fmt.Errorf("%w, at %s", errNameConflict, e.ip)
	case !sameIP:
		return errNotInCatalog
	case !e.alive:
		return errFailedInCatalog
	case !sameID:
		return ErrStaleNodeID
	}
	return nil
}

// checkCatalog returns nil if the catalog, which the leader updates from its member list, lists the agent as alive.
func checkCatalog(ctx context.Context, agent *client.Agent, v membership) error {
	if !v.hasAliveServer() {
		return ErrNoLeader
	}
	if leaderExists, err := hasLeader(ctx, agent, v); err != nil {
		return err
	} else if !leaderExists {
		return ErrNoLeader
	}

	var listed consulapi.CatalogNode
	var checks consulapi.HealthChecks
	name := url.PathEscape(v.self.name)
	_, err := getJSON(ctx, agent, "/v1/catalog/node/"+name, &listed)
	if err == nil {
		_, err = getJSON(ctx, agent, "/v1/health/node/"+name, &checks)
	}
	switch {
	case errors.Is(err, ErrDenied), errors.Is(err, ErrTokenUnverifiable):
		return ErrLocalToken
	case err != nil:
		return err
	case listed.Node == nil:
		return errNotInCatalog
	}
	ip, _ := netip.ParseAddr(listed.Node.Address)
	return catalogEntry{id: listed.Node.ID, ip: ip.Unmap(), alive: slices.ContainsFunc(checks, func(c *consulapi.HealthCheck) bool {
		return c.CheckID == "serfHealth" && c.Status == consulapi.HealthPassing
	})}.checkMember(v.self)
}

// confirmMembership polls the catalog until it confirms or contradicts an agent whose own member list shows it as joined.
// err is either an error from the agent, or an Outcome that explains why the agent is not a member.
func confirmMembership(ctx context.Context, agent *client.Agent) (warning, err error) {
	c := confirmation{deadline: time.Now().Add(capToDeadline(ctx, electionTimeout))}
	var pendingErr error // why the last poll was inconclusive, or nil
	warning, err = backoff.Retry(ctx, func() (warning, err error) {
		pendingErr = nil
		v, err := readMembership(ctx, agent, false)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		warning, err = c.evaluate(ctx, v, checkCatalog(ctx, agent, v))
		if _, isFinal := errors.AsType[Outcome](err); isFinal {
			return nil, backoff.Permanent(err)
		}
		pendingErr = err
		return warning, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pollInterval)), backoff.WithMaxElapsedTime(0))
	if pendingErr != nil { // ctx is done.
		return nil, Outcome{Source: sourceCluster, Message: pendingErr.Error()}
	}
	return warning, err
}

// A confirmation holds the state of confirmMembership between polls.
type confirmation struct {
	// deadline is when to stop waiting for a leader or a catalog entry.
	deadline time.Time
	// listedAt is when the catalog first listed the agent as alive, or zero.
	listedAt time.Time
}

// evaluate interprets catalogErr, the result of checkCatalog for v. err is nil if the agent is a member, an Outcome if
// it is not, and any other error if the caller should poll again.
func (c *confirmation) evaluate(ctx context.Context, v membership, catalogErr error) (warning, err error) {
	expired := time.Now().After(c.deadline)
	wasListed := !c.listedAt.IsZero()
	isReachable := func() bool { return len(v.others) == 0 || probeEndpoint(ctx, v.self.address) == probeAccepted }

	switch {
	case catalogErr == nil, errors.Is(catalogErr, ErrStaleNodeID):
		// The leader lists a new member as alive before any member has probed it. Unless its gossip port is reachable
		// from this machine, it is confirmed only after the failure detection time.
		if !wasListed {
			c.listedAt = time.Now()
		}
		if time.Since(c.listedAt) > v.getFailureDetectionTime() || isReachable() {
			return catalogErr, nil
		}
		return nil, fmt.Errorf("its gossip address %s is unreachable from where Terraform runs, and the members need %s "+
			"to detect whether they can reach it", v.self.address, v.getFailureDetectionTime().Round(time.Second))
	case errors.Is(catalogErr, errNameConflict):
		return nil, newNameConflictOutcome(catalogErr)
	case errors.Is(catalogErr, errFailedInCatalog) && (expired || wasListed):
		return nil, newUnreachableOutcome(v.self, wasListed)
	case errors.Is(catalogErr, ErrLocalToken), errors.Is(catalogErr, ErrNoLeader) && !v.canElect():
		return catalogErr, nil
	case expired && errors.Is(catalogErr, ErrNoLeader):
		// A server learns of a leader only if the leader can reach it.
		if v.self.server && !isReachable() {
			return nil, newUnreachableOutcome(v.self, false)
		}
		return catalogErr, nil
	case expired:
		return nil, Outcome{Source: sourceCluster, Message: catalogErr.Error()}
	}
	return nil, catalogErr
}

const sourceCluster = "the cluster"

func newNameConflictOutcome(cause error) Outcome {
	return Outcome{Source: sourceCluster, permanent: true, Message: cause.Error() + ". Give this agent a unique node_name and " +
		"restart it. If it replaces the other, stop that one and run consul force-leave on the name before the restart."}
}

func newUnreachableOutcome(self member, permanent bool) Outcome {
	return Outcome{Source: sourceCluster, permanent: permanent, Message: fmt.Sprintf("the other members cannot reach the agent at %s. "+
		"Check its advertise_addr, and open that port to them for both TCP and UDP.", self.address)}
}
