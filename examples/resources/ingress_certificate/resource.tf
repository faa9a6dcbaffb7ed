variable "certificate" {
  description = "The certificate, followed by its issuers."
  type        = string
}

variable "private_key" {
  type      = string
  sensitive = true
  ephemeral = true
}

# The key reaches no state and no plan. Before Terraform 1.11, use private_key_pem.
resource "ingress_certificate" "grafana" {
  name               = "grafana"
  certificate_pem    = var.certificate
  private_key_pem_wo = var.private_key
}

output "expires" {
  value = ingress_certificate.grafana.not_after
}
