# What app teams call. It holds the platform's choices: the pool, the domain, and the headers that every app sends.
locals {
  host = "${var.name}.example.com"
}

resource "ingress_service" "this" {
  pool          = "main"
  name          = var.name
  discovery     = var.discovery
  hosts         = [local.host]
  allowed_cidrs = var.allowed_cidrs

  response_headers = { Strict-Transport-Security = "max-age=31536000" }
}

output "url" {
  description = "Where the app is served."
  value       = "https://${local.host}"
}
