resource "ingress_pool" "main" {
  name           = "main"
  http_port      = 80
  https_port     = 443
  dynamic_config = file("dynamic.yml")
}
