variable "cloudflare_token" {
  type      = string
  ephemeral = true
}

resource "ingress_acme_issuer" "wildcard" {
  name      = "wildcard"
  email     = "ops@example.com"
  domains   = ["example.org"]
  wildcards = ["*.example.org"]
  dns       = { provider = "cloudflare" }

  env_wo         = { CF_DNS_API_TOKEN = var.cloudflare_token }
  env_wo_version = 1
}
