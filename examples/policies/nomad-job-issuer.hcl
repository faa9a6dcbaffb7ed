# What the task of the issuer "letsencrypt" of the job "ingress" needs. Attach it to the job "ingress-acme-letsencrypt".

namespace "default" {
  variables {
    path "ingress/acme/ingress/letsencrypt/settings" {
      capabilities = ["read", "list"]
    }

    path "ingress/acme/ingress/letsencrypt/registration" {
      capabilities = ["read", "list", "write"]
    }

    path "ingress/certificates/ingress/~acme/letsencrypt/*" {
      capabilities = ["read", "list", "write", "destroy"]
    }

    path "ingress/acme-requests/ingress/*" {
      capabilities = ["read", "list"]
    }
  }
}
