package plugin

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net/url"
)

func leafPath(service string) string { return "/v1/agent/connect/ca/leaf/" + url.PathEscape(service) }

func watchLeaf(ctx context.Context, consul *agent, store *inputStore, service string) {
	consul.watch(ctx, store, &query{subject: leafSubject, path: leafPath(service)}, func(result response) error {
		issued, err := parseLeaf(result.body)
		if err == nil {
			store.updateKeys(func(k *keys) { k.Leaf = issued })
		}
		return err
	})
}

func watchRoots(ctx context.Context, consul *agent, store *inputStore) {
	consul.watch(ctx, store, &query{subject: rootsSubject, path: "/v1/agent/connect/ca/roots"}, func(result response) error {
		roots, err := parseRoots(result.body)
		if err == nil {
			store.updateKeys(func(k *keys) { k.Roots = roots })
		}
		return err
	})
}

type rootList struct{ Roots []root }

type root struct{ RootCert string }

// parseRoots returns the old roots too, since backends keep their certificates for a while after a rotation.
func parseRoots(body []byte) ([]string, error) {
	list := rootList{}
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	var roots []string
	for _, r := range list.Roots {
		if !x509.NewCertPool().AppendCertsFromPEM([]byte(r.RootCert)) {
			return nil, errors.New("the response has a root that is not a certificate")
		}
		roots = append(roots, r.RootCert)
	}
	if len(roots) == 0 {
		return nil, errors.New("the response has no root")
	}
	return roots, nil
}
