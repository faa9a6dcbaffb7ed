resource "ingress_acme_issuer" "letsencrypt" {
  name    = "letsencrypt"
  email   = "ops@example.com"
  domains = ["example.com"]
}
