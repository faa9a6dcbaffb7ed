# terraform query -generate-config-out=services.tf
list "ingress_pool" "all" {
  provider = ingress
  limit    = 500 # Terraform's default is 100.

  config {
    job = "ingress"
  }
}
