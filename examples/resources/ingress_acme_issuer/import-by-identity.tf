import {
  to       = ingress_acme_issuer.letsencrypt
  identity = { job = "ingress", name = "letsencrypt" }
}
