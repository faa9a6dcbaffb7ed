// Package acceptance tests the provider with the Terraform CLI against real Nomad and Consul clusters.
package acceptance

import (
	"log"
	"os"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

// Clusters shared between tests. A test that stops a node or a server must start a dedicated cluster.
var (
	controlPlane       = fixture.SharedCluster{}
	oneNode            = fixture.SharedCluster{Options: testenv.Options{Nodes: 1}}
	threeNodes         = fixture.SharedCluster{Options: testenv.Options{Nodes: 3}}
	secureControlPlane = fixture.SharedCluster{Options: testenv.Options{
		Secure: true, ServerConfig: `acl { token_min_expiration_ttl = "1s" }`,
	}}
)

// startDedicatedNode starts a one-node cluster for a test that uses fixed names and ports, or counts connections. On a
// shared node, another test's allocation overlap could start between a dry run and its write.
func startDedicatedNode(t *testing.T) *fixture.Cluster {
	return fixture.Start(t, testenv.Options{Nodes: 1})
}

// TestMain serves the provider when Terraform starts the test binary as a plugin. This avoids a separate build, and
// runs the provider under the race detector whenever the tests use it.
func TestMain(m *testing.M) {
	if os.Getenv("TF_PLUGIN_MAGIC_COOKIE") != "" {
		if err := provider.Serve("registry.terraform.io/"+tf.Source, "test"); err != nil {
			log.Fatal(err)
		}
		return
	}
	defer controlPlane.Close()
	defer oneNode.Close()
	defer threeNodes.Close()
	defer secureControlPlane.Close()
	m.Run()
}
