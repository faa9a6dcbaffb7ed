package ingress

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/pool"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

// PutCertificate adds or renews a certificate of a job. It writes the variable and its metadata, and waits until
// each pool with an HTTPS port has loaded it.
func PutCertificate(jobName, name string, edit certificate.Edit) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		if err := checkRunning(job); err != nil {
			return Change{}, err
		}
		for _, g := range job.TaskGroups {
			if err := checkPoolsReadable(job, *g.Name); err != nil && pool.LoadsCertificates(g) {
				return Change{}, err
			}
		}
		return editCertificate(jobName, name, "", Update, edit)(job, a)
	}
}

// ReplaceCertificate is [PutCertificate] for planning a creation. It ignores the certificate with instanceID, which the
// apply removes first.
func ReplaceCertificate(jobName, name, instanceID string, create certificate.Edit) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		scope := certificate.Prefix(jobName)
		for _, c := range certificate.NewSet(jobName, a.Variables[scope]) {
			if instanceID != "" && c.InstanceID() == instanceID {
				isReplaced := func(v *api.Variable) bool { return v.Path == scope+c.Name }
				a.Variables = maps.Clone(a.Variables)
				a.Variables[scope] = slices.DeleteFunc(slices.Clone(a.Variables[scope]), isReplaced)
			}
		}
		return PutCertificate(jobName, name, create)(job, a)
	}
}

// RemoveCertificate removes the certificate with name and instanceID, even if the job is missing or stopped. Unless
// force is set, it fails if a host of a service or of routers would have no certificate.
func RemoveCertificate(jobName, name, instanceID string, force bool, routers ...ExternalRouter) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		return editCertificate(jobName, name, instanceID, Removal, func(set certificate.Set) (certificate.Stored, error) {
			removed, err := certificate.Remove(name, instanceID)(set)
			if _, exists := set.Find(name); err == nil && exists && !force {
				err = CheckCertificateCoverage(job, certificate.ComputeCoverageLoss(set, set.With(removed)), routers)
			}
			return removed, err
		})(job, a)
	}
}

// editCertificate applies edit to the certificate called name. instanceID identifies the certificate that edit may remove.
func editCertificate(jobName, name, instanceID string, kind Kind, edit certificate.Edit) Edit {
	return func(job *jobspec.Job, a Attempt) (Change, error) {
		pools, err := ListPools(job)
		if err != nil && !errors.Is(err, ErrNoJob) {
			return Change{}, err
		}
		set, err := readCertificates(a.Variables, jobName, name)
		if err != nil {
			return Change{}, err
		}
		metadata, err := a.Variables.getPath(certificate.MetadataPrefix(jobName) + name)
		if err != nil {
			return Change{}, err
		}
		desired, err := edit(set)
		if err != nil {
			return Change{}, err
		}
		current, _ := set.Find(name)
		if desired.IsDefault() && !current.IsDefault() {
			if err := checkNoDefaultStore(pools, name); err != nil {
				return Change{}, err
			}
		}

		// Nomad assigns the index. Until the variable is written, the later writes are a preview that uses index 0.
		isWritten := maps.Equal(current.Items, desired.Items)
		if isWritten {
			desired.Index = current.Index
		}
		c := Change{Kind: kind, Shadows: set.ListShadows(desired), UncomparedCertificates: set.ListUnreadable(desired)}
		variable := &api.Variable{Path: certificate.Prefix(jobName) + name, Items: current.Items, ModifyIndex: current.Index}
		c.appendVariableWrite(job, variable, desired.Items)
		c.appendVariableWrite(job, metadata, desired.MetadataItems())
		if desired.Items == nil {
			// Delete the metadata first: after an interrupted deletion, the resource still exists and can be destroyed again.
			slices.Reverse(c.Writes)
		}
		if resumed := a.IsRetry && isWritten; kind != Removal && !resumed {
			c.Rollback = editCertificate(jobName, name, desired.InstanceID(), kind, set.NewRollback(desired))
		}
		target := pool.CertificateTarget{Path: variable.Path, InstanceID: instanceID, Index: desired.Index}
		c.WaitConditions = ListCertificateConditions(job, target)
		return c, nil
	}
}

// readCertificates returns a job's certificates. The certificate called name includes its items, even if the token may
// only list the others.
func readCertificates(variables Variables, jobName, name string) (certificate.Set, error) {
	listed, err := variables.getScope(certificate.Prefix(jobName))
	if err != nil {
		return nil, err
	}
	set := certificate.NewSet(jobName, listed)
	if current, exists := set.Find(name); !exists || current.Items != nil {
		return set, nil
	}
	v, err := variables.getPath(certificate.Prefix(jobName) + name)
	if err != nil {
		return nil, err
	}
	return set.With(certificate.Stored{Name: name, Items: v.Items, Index: v.ModifyIndex}), nil
}

// ListCertificateConditions returns a condition with target for each running pool that presents certificates. job may be nil.
func ListCertificateConditions(job *jobspec.Job, target pool.CertificateTarget) (conditions []Condition) {
	for _, g := range jobspec.Deref(job).TaskGroups {
		if !isPool(g) || jobspec.IsScaledToZero(g) || jobspec.Deref(job.Stop) || !pool.LoadsCertificates(g) {
			continue
		}
		if condition := (poolLayout{}).newCondition(job, g, ""); condition.Routes != nil {
			condition.Routes.Certificate = &target
			conditions = append(conditions, condition)
		}
	}
	return conditions
}

// UncoveredHostsError reports that a change would leave served hosts without a certificate.
type UncoveredHostsError struct {
	// Hosts maps the name of a service or an [ExternalRouter] to its uncovered hosts.
	Hosts map[string][]string
}

// ServiceNames returns the sorted keys of Hosts.
func (e *UncoveredHostsError) ServiceNames() []string { return slices.Sorted(maps.Keys(e.Hosts)) }

func (e *UncoveredHostsError) Error() string {
	return fmt.Sprintf("these services would have no certificate: %q", e.ServiceNames())
}

// An ExternalRouter is a router that terminates TLS and is defined by tags or dynamic_config, so its hosts are not in
// the job.
type ExternalRouter struct {
	// Name includes the @provider suffix.
	Name, Pool string
	Hosts      []string
}

// CheckCertificateCoverage returns an [UncoveredHostsError] if loss leaves a host of a service or of routers without a
// certificate, and a [BrokenPoolError] if a pool that loads certificates has unreadable state. job may be nil.
func CheckCertificateCoverage(job *jobspec.Job, loss certificate.CoverageLoss, routers []ExternalRouter) error {
	if job == nil || jobspec.Deref(job.Stop) {
		return nil
	}
	pools, err := ListPools(job)
	uncovered := map[string][]string{}
	for _, p := range pools {
		if p.Unreadable != nil && pool.LoadsCertificates(jobspec.FindGroup(job, p.Group)) {
			return &BrokenPoolError{Pool: p.Name, Cause: p.Unreadable}
		}
		for _, s := range p.Services {
			if lost := loss.ForPool(p.Name).NamesForHosts(s.Hosts); s.TLS == traefik.Terminate && lost != nil {
				uncovered[s.Name] = lost
			}
		}
		for _, r := range routers {
			if lost := loss.ForPool(p.Name).NamesForHosts(r.Hosts); r.Pool == p.Name && lost != nil {
				uncovered[r.Name] = lost
			}
		}
	}
	if len(uncovered) > 0 {
		return &UncoveredHostsError{uncovered}
	}
	return err
}
