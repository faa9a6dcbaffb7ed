# terraform query -generate-config-out=services.tf
list "ingress_service" "all" {
  provider = ingress
  limit    = 500 # Terraform's default is 100.

  config {
    job = "ingress"
  }
}
