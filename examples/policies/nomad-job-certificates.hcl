# What the tasks of the job "ingress" need to load its certificates, and to request them from an issuer. Attach it to the job, not to a token.

namespace "default" {
  variables {
    path "ingress/certificates/ingress/*" {
      capabilities = ["read", "list"]
    }

    path "ingress/acme-requests/ingress/*" {
      capabilities = ["read", "write"]
    }
  }
}
