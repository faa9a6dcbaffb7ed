# The least Nomad policy for the ingress_acme_issuer "letsencrypt", with the job "ingress" in the namespace "default".

namespace "default" {
  capabilities = ["read-job", "submit-job", "read-fs"]

  variables {
    # The lock of the issuer's own job.
    path "ingress/locks/ingress-acme-letsencrypt" {
      capabilities = ["read", "write", "destroy"]
    }

    # Its settings, with the account key and the DNS credentials, and the part of them that pools need.
    path "ingress/acme/ingress/letsencrypt/*" {
      capabilities = ["read", "write", "destroy"]
    }

    path "ingress/certificates/ingress/~acme/letsencrypt" {
      capabilities = ["read", "write", "destroy"]
    }

    # A destroy deletes its certificates, and the pools' requests if no other issuer remains. It reads no key.
    path "ingress/certificates/ingress/~acme/letsencrypt/*" {
      capabilities = ["list", "destroy"]
    }

    path "ingress/certificates/ingress/~acme/*" {
      capabilities = ["list"]
    }

    path "ingress/acme-requests/ingress/*" {
      capabilities = ["list", "destroy"]
    }

    # The job's pools.
    path "nomad/jobs/ingress/pool-*/traefik" {
      capabilities = ["read"]
    }

    path "ingress/pools/ingress/*" {
      capabilities = ["read"]
    }
  }
}

# To check that a node can run it.
node {
  policy = "read"
}
