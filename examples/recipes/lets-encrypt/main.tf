variable "account_public_key_pem" {
  description = "The public half of the ACME account's key, which is RSA with 2048 bits."
  type        = string

  validation {
    condition     = startswith(replace(var.account_public_key_pem, "/-----[A-Z ]+-----|\\s/", ""), "MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA")
    error_message = "Give an RSA key of 2048 bits, as PEM that starts with BEGIN PUBLIC KEY."
  }
}

# The thumbprint of RFC 7638: the SHA-256 of the key as JSON. In the PEM of such a key, the modulus has a fixed place.
locals {
  modulus    = substr(replace(var.account_public_key_pem, "/-----[A-Z ]+-----|\\s/", ""), 44, 342)
  jwk        = jsonencode({ e = "AQAB", kty = "RSA", n = replace(replace(local.modulus, "+", "-"), "/", "_") })
  thumbprint = replace(replace(trimsuffix(base64sha256(local.jwk), "="), "+", "-"), "/", "_")
}

resource "ingress_pool" "main" {
  name            = "main"
  http_port       = 80
  https_port      = 443
  acme_thumbprint = local.thumbprint
}
