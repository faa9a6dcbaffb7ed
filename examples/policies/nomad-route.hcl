# A team's whole Nomad policy for the services of the direct pool "main", with the job "ingress" in the namespace "default".
# It cannot change the job, run a task or read a key. Teams that share a pool can change each other's routes.

namespace "default" {
  # read-fs reads each node's status file. It never reads a task's secrets directory.
  capabilities = ["read-job", "read-fs"]

  variables {
    # The lock that keeps two workspaces from overwriting each other.
    path "ingress/locks/ingress" {
      capabilities = ["read", "write"]
    }

    # The pool's routes, and what does not fit that variable.
    path "nomad/jobs/ingress/pool-main/traefik" {
      capabilities = ["read", "write"]
    }

    path "ingress/pools/ingress/main/*" {
      capabilities = ["read", "write", "destroy"]
    }

    # The job's other pools, since a service's name is unique in the job.
    path "nomad/jobs/ingress/pool-*/traefik" {
      capabilities = ["read"]
    }

    path "ingress/pools/ingress/*" {
      capabilities = ["read"]
    }
  }
}

# To know which nodes to wait for.
node {
  policy = "read"
}
