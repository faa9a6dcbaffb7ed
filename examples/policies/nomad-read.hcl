# The least Nomad policy for the data source ingress_services. It is enough to plan any resource but a
# certificate. The scheduler's dry run takes submit-job, so a plan that needs room on the nodes warns.

namespace "default" {
  capabilities = ["read-job", "read-fs"]

  variables {
    # The services of the job's pools.
    path "nomad/jobs/ingress/pool-*/traefik" {
      capabilities = ["read"]
    }

    path "ingress/pools/ingress/*" {
      capabilities = ["read"]
    }
  }
}

# For the nodes' addresses, and the ports of their agents.
node {
  policy = "read"
}
