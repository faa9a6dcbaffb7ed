# The least Nomad policy for ingress_job, with the job "ingress" in the namespace "default".

namespace "default" {
  capabilities = ["read-job", "read-fs", "submit-job"]

  # Without "destroy", the lock's empty variable outlives the job.
  variables {
    path "ingress/locks/ingress" {
      capabilities = ["read", "write", "destroy"]
    }

    # The routes of the job's pools, which a migration writes and force_destroy removes.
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
