# What the ingress_pool "main" needs beside nomad-service.hcl in order to have a dynamic_config, with the job "ingress" in
# the namespace "default". The pool's task needs no policy: Nomad lets it read the variable that is named after its group.

namespace "default" {
  variables {
    path "nomad/jobs/ingress/pool-main" {
      capabilities = ["read", "write", "destroy"]
    }

    # These two are needed only to add tls.stores.default, which conflicts with a default certificate. Neither reveals a key.
    path "ingress/certificates/ingress/*" {
      capabilities = ["list"]
    }

    path "ingress/cert-meta/ingress/*" {
      capabilities = ["read", "list"]
    }
  }
}
