# The least Nomad policy for the ingress_certificate "grafana", with the job "ingress" in the namespace "default".

namespace "default" {
  capabilities = ["read-job", "read-fs"]

  variables {
    path "ingress/locks/ingress" {
      capabilities = ["read", "write"]
    }

    path "ingress/certificates/ingress/grafana" {
      capabilities = ["read", "list", "write", "destroy"]
    }

    path "ingress/cert-meta/ingress/grafana" {
      capabilities = ["read", "list", "write", "destroy"]
    }

    # The paths and versions of the job's other certificates. Do not add "read": it reveals their private keys.
    path "ingress/certificates/ingress/*" {
      capabilities = ["list"]
    }

    # Their DNS names and sizes, and which is the default.
    path "ingress/cert-meta/ingress/*" {
      capabilities = ["read", "list"]
    }

    # The hosts of the job's pools.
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
