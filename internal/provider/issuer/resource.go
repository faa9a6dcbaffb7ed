// Package issuer implements the ingress_acme_issuer resource.
package issuer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/apply/issuance"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/issuer"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/acme"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/diagnostics"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/address"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework/tfvalue"
)

// releaseTimeout is how long a destroy waits for the number of hosts that depend on the issuer to fall. Terraform destroys
// services and the issuer in no particular order.
const releaseTimeout = 10 * time.Second

// New returns the ingress_acme_issuer resource.
func New(c *framework.Clients) resource.Resource {
	return framework.New(diagnostics.Issuer, c, handler{c})
}

type handler struct{ *framework.Clients }

type call = framework.Call[model]

// readIssuer returns the client and the current deployment of the issuer s.
func (r handler) readIssuer(ctx context.Context, s diagnostics.Subject) (issuance.Client, issuance.Deployment, error) {
	client, err := issuance.NewClient(r.Store, s.IssuerLocation())
	if err != nil {
		return client, issuance.Deployment{}, err
	}
	current, err := client.Read(ctx)
	return client, current, err
}

func (r handler) Create(ctx context.Context, c *call) bool {
	err := r.deploy(ctx, c)
	rollback, _ := errors.AsType[*issuance.RollbackError](err)
	return err == nil || rollback != nil && rollback.RollbackErr != nil
}

// Update does not deploy a change to force_destroy, wait or timeouts alone, so it succeeds for an issuer that does not work.
func (r handler) Update(ctx context.Context, c *call) bool {
	if c.State.NomadJob.IsNull() || !jobspec.Equal(c.Plan.toSettings(ctx, c.Diags), c.State.toSettings(ctx, c.Diags)) {
		return r.deploy(ctx, c) == nil
	}
	tfvalue.SetIfUnknown(&c.Plan.Certificates, c.State.Certificates)
	return true
}

// deploy applies c.Plan and resolves its unknown values. It adds the error that it returns to c.Diags.
func (r handler) deploy(ctx context.Context, c *call) (err error) {
	s, wait := c.Plan.Subject(), c.Plan.Wait.ValueBool()
	var status acme.Status
	defer func() {
		if tfvalue.SetIfUnknown(&c.Plan.Certificates, toCertificatesValue(ctx, status.Names, c.Diags)); err != nil {
			c.Diags.Append(explainDeployError(s, err).AsError())
		}
	}()
	if !r.Migrate(ctx, s, wait, c.Diags) { // A pool of an earlier release requests no certificates.
		return ingress.ErrUnmigrated
	}
	parent, err := r.ReadJob(ctx, s.Job)
	if err != nil {
		return err
	}
	client, previous, err := r.readIssuer(ctx, s)
	if err != nil {
		return err
	}
	settings := c.Plan.toSettings(ctx, c.Diags)
	settings.InstanceID, settings.WriteOnlyEnv = c.PrivateData.InstanceID, tfvalue.StringMap(c.Config.WriteOnlyEnv)
	if stored := previous.ParseSettings(); stored.WriteOnlyEnvVersion == settings.WriteOnlyEnvVersion {
		settings.WriteOnlyEnv = stored.WriteOnlyEnv
	}
	if err := client.Deploy(ctx, parent, previous, settings, wait); err != nil || !wait {
		return err
	}
	r.awaitCertificates(ctx, s, c.Diags)
	status, _ = client.ReadStatus(ctx, nil) // The next refresh reports a failure.
	return nil
}

func explainDeployError(s diagnostics.Subject, err error) *diagnostics.Problem {
	p := s.ExplainError(err)
	if rollback, isWritten := errors.AsType[*issuance.RollbackError](err); isWritten && rollback.RollbackErr == nil {
		p.Detail += "\n\nThe change was rolled back."
	} else if isWritten {
		p.Detail += fmt.Sprintf("\n\nThe change could not be rolled back: %s. The next plan shows the current state.", rollback.RollbackErr)
	}
	return p
}

// awaitCertificates waits for the certificates of the hosts that the pools already serve.
func (r handler) awaitCertificates(ctx context.Context, s diagnostics.Subject, diags *diag.Diagnostics) {
	path := s.IssuerLocation().DescriptorPath()
	descriptor, descriptorErr := r.Store.ReadVariable(ctx, s.Job, path)
	settings, settingsErr := r.Store.ReadVariable(ctx, s.Job, s.IssuerLocation().Config().Settings)
	job, jobErr := r.ReadJob(ctx, s.Job) // The same apply may have added a pool by now.
	if err := errors.Join(descriptorErr, settingsErr, jobErr); err != nil {
		diags.Append(s.ExplainError(err).AsWarning())
		return
	}
	isAllLoaded := true
	isLoaded := func(status *protocol.Status) bool {
		isAllLoaded = slices.ContainsFunc(status.Certificates, func(loaded protocol.CertificateStatus) bool {
			return loaded.Path == path && loaded.Index >= jobspec.Deref(descriptor).ModifyIndex
		})
		return isAllLoaded
	}
	wait := issuance.CertificateWait{
		Match: func(h acme.HostStatus) bool { return h.RequestedFrom == s.Name }, IsLoaded: isLoaded,
		SettingsIndex: jobspec.Deref(settings).ModifyIndex,
	}
	if diags.Append(r.AwaitCertificates(ctx, s, issuance.ListHTTPSGroups(job), wait)...); !isAllLoaded {
		diags.Append(diagnostics.New("Certificates are not loaded on every node", "", "Not every node of %s has loaded issuer %q.\n\n%s",
			s.FormatJob(), s.Name, s.FormatLoadAdvice(r.Store.MayHaveACLs(ctx))).AsWarning())
	}
}

func (r handler) Read(ctx context.Context, c *call, parent *jobspec.Job) error {
	s := c.State.Subject()
	client, current, err := r.readIssuer(ctx, s)
	if err != nil {
		return err
	}
	settings := current.ParseSettings()
	if settings.InstanceID != c.PrivateData.InstanceID {
		return framework.ErrNotFound
	}
	if c.State = c.State.refresh(ctx, settings, c.Diags); parent != nil && client.HasDrifted(current, parent) {
		c.State.NomadJob = types.StringNull()
	}
	if !c.State.Wait.ValueBool() || current.Job == nil || jobspec.Deref(current.Job.Stop) {
		return nil
	}
	if status, err := client.ReadStatus(ctx, current.Job); err != nil {
		c.Diags.Append(s.ExplainError(err).AsWarning())
	} else {
		c.State.Certificates = toCertificatesValue(ctx, status.Names, c.Diags)
	}
	return nil
}

func (r handler) Delete(ctx context.Context, c *call) {
	s := c.State.Subject()
	client, current, err := r.readIssuer(ctx, s)
	if id := current.ParseSettings().InstanceID; err == nil && id != "" && id != c.PrivateData.InstanceID {
		return // The issuer in the state no longer exists.
	}
	var hosts []acme.HostStatus
	if err == nil && !c.State.ForceDestroy.ValueBool() {
		var job *jobspec.Job
		if job, err = r.ReadJob(ctx, s.Job); err == nil {
			hosts, err = r.awaitUnused(ctx, s, job, releaseTimeout)
		}
	}
	if len(hosts) > 0 {
		c.Diags.Append(s.DescribeIssuerInUse(hosts).AsError())
		return
	}
	if err == nil {
		err = client.Remove(ctx, current)
	}
	if err != nil {
		c.Diags.Append(s.ExplainError(err).AsError())
	}
}

// awaitUnused waits until no pool of job presents a valid certificate of the issuer s, for as long as the number of such hosts
// falls within each timeout. It returns those that remain, or an error if it could read no node.
func (r handler) awaitUnused(
	ctx context.Context, s diagnostics.Subject, job *jobspec.Job, timeout time.Duration,
) (hosts []acme.HostStatus, _ error) {
	pools, err := r.NewPools(s, issuance.ListHTTPSGroups(job)...)
	if err != nil {
		return nil, err
	}
	isDependent := func(h acme.HostStatus) bool { return h.IssuedBy == s.Name && h.NotAfter > time.Now().Unix() }
	for previousCount := math.MaxInt; ; previousCount = len(hosts) {
		hasStatus := false
		err := pools.Poll(ctx, timeout, func(statuses []*protocol.Status) bool {
			hosts = issuance.ListHosts(statuses, isDependent)
			hasStatus = len(statuses) > 0
			return len(hosts) < previousCount
		})
		if !hasStatus {
			return nil, err
		}
		if len(hosts) == 0 || len(hosts) >= previousCount {
			return hosts, nil
		}
	}
}

func (r handler) Import(ctx context.Context, a address.Address, diags *diag.Diagnostics) (model, framework.PrivateData, error) {
	m := newImportedModel(framework.NewIdentity(a))
	if err := m.Subject().IssuerLocation().CheckName(); err != nil {
		diags.Append(diagnostics.New("Invalid import ID", "", "No issuer is called %q: %s.", a.Name, err).AsError())
		return m, framework.PrivateData{}, nil
	}
	_, current, err := r.readIssuer(ctx, m.Subject())
	settings := current.ParseSettings()
	if err == nil && settings.InstanceID == "" {
		err = issuer.ErrNotFound
	}
	return m.refresh(ctx, settings, diags), framework.PrivateData{InstanceID: settings.InstanceID}, err
}
