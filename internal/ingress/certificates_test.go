package ingress

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/certificate"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
)

const (
	shopCertificatePath = "ingress/certificates/ingress/shop"
	shopMetadataPath    = "ingress/cert-meta/ingress/shop"
)

func issuePair(t *testing.T, name string) certificate.Pair {
	issued := testenv.NewCertificateAuthority().Issue(name)
	chain, err := certificate.ParseChain(issued.ChainPEM)
	requireNoError(t, err)
	key, err := certificate.ParseKey(issued.KeyPEM)
	requireNoError(t, err)
	pair, err := certificate.NewPair(chain, key)
	requireNoError(t, err)
	return pair
}

// A certificateStore holds a job and its variables, and serves them as to a token that may only list certificates.
type certificateStore struct {
	t         *testing.T
	job       *jobspec.Job
	variables map[string]*api.Variable
	lastIndex uint64
}

func (s *certificateStore) readScope(scope string) (variables []*api.Variable) {
	for _, path := range slices.Sorted(maps.Keys(s.variables)) {
		v := *s.variables[path]
		if scope == certificate.Prefix("ingress") && strings.HasPrefix(path, scope) {
			v.Items = nil
		}
		if path == scope || scope == certificate.Prefix("ingress") {
			variables = append(variables, &v)
		}
	}
	return variables
}

// applyWrites makes at most maxWrites writes of edit. It returns the variable path of each, and the rollback.
func (s *certificateStore) applyWrites(edit Edit, maxWrites int) (targets []string, rollback Edit) {
	s.t.Helper()
	for a := (Attempt{Variables: Variables{}}); len(targets) < maxWrites; {
		c, err := edit(s.job, a)
		if unread, ok := errors.AsType[*jobspec.UnreadError](err); ok {
			a.Variables[unread.Scope] = s.readScope(unread.Scope)
			continue
		}
		if requireNoError(s.t, err); len(c.Writes) == 0 {
			break
		}
		if c.Rollback != nil {
			rollback = c.Rollback
		}
		assertEqual(s.t, "the write has the same job and attachments", c.Writes[0].Job == s.job, true)
		s.job, a = c.Writes[0].Job, Attempt{IsRetry: true, Variables: Variables{}}
		v := c.Writes[0].Variable
		targets = append(targets, v.Path)
		s.lastIndex++
		s.variables[v.Path] = &api.Variable{Path: v.Path, Items: v.Items, ModifyIndex: s.lastIndex}
		if v.Items == nil {
			delete(s.variables, v.Path)
		}
	}
	return targets, rollback
}

// requireConsistent checks that all metadata matches the certificate variables.
func (s *certificateStore) requireConsistent() {
	s.t.Helper()
	set := certificate.NewSet("ingress", s.readScope(certificate.Prefix("ingress")))
	assertEqual(s.t, "the variable count", len(s.variables), 2*len(set))
	requireNoError(s.t, set.CheckMetadata())
}

func TestCertificateEdit_WriteOrderResumeAndRollback(t *testing.T) {
	const allWrites = 10
	putOrder, removeOrder := []string{shopCertificatePath, shopMetadataPath}, []string{shopMetadataPath, shopCertificatePath}
	for interruptedAfter := 1; interruptedAfter <= len(putOrder); interruptedAfter++ {
		s := &certificateStore{t: t, job: newJobWithApps(t), variables: map[string]*api.Variable{}}
		create := PutCertificate("ingress", "shop", certificate.Create("shop", "id", issuePair(t, "shop.test")))
		targets, _ := s.applyWrites(create, allWrites)
		assertEqual(t, "the writes of a creation", targets, putOrder)
		s.requireConsistent()

		created := s.variables[shopCertificatePath].Items
		renew := PutCertificate("ingress", "shop", certificate.Update("shop", "id", issuePair(t, "shop.test")))
		_, rollback := s.applyWrites(renew, interruptedAfter)
		s.applyWrites(rollback, allWrites)
		assertEqual(t, "the items after a rollback", s.variables[shopCertificatePath].Items, created)
		s.requireConsistent()

		first, _ := s.applyWrites(renew, interruptedAfter)
		remaining, _ := s.applyWrites(renew, allWrites)
		assertEqual(t, "the writes of a resumed renewal", slices.Concat(first, remaining), putOrder)
		s.requireConsistent()

		remove := RemoveCertificate("ingress", "shop", "id", false)
		first, rollback = s.applyWrites(remove, interruptedAfter)
		remaining, _ = s.applyWrites(remove, allWrites)
		assertEqual(t, "the writes of a resumed removal", slices.Concat(first, remaining), removeOrder)
		assertEqual(t, "a removal has a rollback", rollback != nil, false)
		s.requireConsistent()
	}
}
