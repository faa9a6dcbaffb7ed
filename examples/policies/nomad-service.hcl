# The least Nomad policy for ingress_pool, and for an ingress_service in a group or in a pool with a sidecar, with the job
# "ingress" in the namespace "default". For the services of a direct pool, nomad-route.hcl is enough.

namespace "default" {
  capabilities = ["read-job", "read-fs", "submit-job"]

  # The lock that keeps two workspaces from overwriting each other.
  variables {
    path "ingress/locks/ingress" {
      capabilities = ["read", "write"]
    }

    # The routes of the job's pools.
    path "nomad/jobs/ingress/pool-*/traefik" {
      capabilities = ["read", "write", "destroy"]
    }

    path "ingress/pools/ingress/*" {
      capabilities = ["read", "write", "destroy"]
    }
  }
}

# To know which nodes to wait for, and the ports of their agents.
node {
  policy = "read"
}
