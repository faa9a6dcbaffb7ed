package apply

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/store"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// An observer reads the job and its attachments between any two writes of the model, and checks that none is half applied.
type observer struct {
	t      *testing.T
	handle *store.Job
	// job is the last read.
	job                           *jobspec.Job
	stateCount, chunkedStateCount int
}

func newObserver(t *testing.T, address string, ref jobclient.Ref) *observer {
	handle, err := store.New(client.NewNomad(client.NomadConfig{Connection: client.Connection{Address: address}})).Job(ref)
	requireNoError(t, err)
	return &observer{t: t, handle: handle}
}

func (o *observer) checkInvariants() {
	job, err := o.handle.ReadUncached(o.t.Context())
	if job != nil {
		err = errors.Join(checkClaimsUnique(job), o.checkPools(job))
		o.job = job
	}
	if o.stateCount++; err != nil {
		o.t.Errorf("state %d: %v", o.stateCount, err)
	}
}

// checkClaimsUnique counts a moving service once.
func checkClaimsUnique(job *jobspec.Job) error {
	services, err := ingress.ListServices(job)
	var claims []string
	for _, s := range services {
		claims = append(claims, "name "+s.Name, "instance ID "+s.InstanceID)
		for _, host := range s.Web.Hosts {
			claims = append(claims, "host "+host+" of pool "+s.Pool)
		}
	}
	for _, g := range job.TaskGroups {
		for _, p := range jobspec.ListStaticPorts(g) {
			claims = append(claims, fmt.Sprint("port ", p.Value))
		}
	}
	for i, claim := range claims {
		if slices.Contains(claims[:i], claim) {
			return fmt.Errorf("got %s twice, expected it once: %s", claim, formatServices(services...))
		}
	}
	return err
}

func (o *observer) checkPools(job *jobspec.Job) (err error) {
	hasChunks := false
	for _, g := range job.TaskGroups {
		if p, isPool := ingress.ReadPool(job, g); isPool {
			err = errors.Join(err, o.checkPool(job, g, p))
			hasChunks = hasChunks || job.Attachments[p.Group].Stored.HasChunks
		}
	}
	if hasChunks {
		o.chunkedStateCount++
	}
	return err
}

func (o *observer) checkPool(job *jobspec.Job, g *api.TaskGroup, p ingress.Pool) error {
	if p.Unreadable != nil || p.Drift.Routes || p.Drift.Services { // withoutPluginSource causes drift of the static spec.
		return fmt.Errorf("got pool %s with error %q and drift %+v, expected neither", p.Name, fmt.Sprint(p.Unreadable), p.Drift)
	}
	attachment, previous := job.Attachments[p.Group], p
	if o.job != nil {
		if o.job.Attachments[p.Group] == attachment {
			return nil
		}
		previous, _ = ingress.ReadPool(o.job, jobspec.FindGroup(o.job, *g.Name))
	}
	compressed, _, _ := strings.Cut(attachment.Stored.Text, protocol.Separator)
	text, err := protocol.Decompress(compressed)
	var routes protocol.Routes
	if err := errors.Join(err, json.Unmarshal(text, &routes)); err != nil {
		return fmt.Errorf("cannot decode the routes of pool %s: %w", p.Name, err)
	}
	isSameGeneration := p.Generation == previous.Generation && jobspec.Equal(p.Services, previous.Services)
	if routes.Generation != p.Generation || !isSameGeneration && p.Generation != previous.Generation+1 {
		return fmt.Errorf("got pool %s with state of generation %d and routes of %d, expected the successor of %d for both",
			p.Name, p.Generation, routes.Generation, previous.Generation)
	}
	return nil
}
