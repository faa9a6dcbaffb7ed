# The mesh service "shop", by name on the pool's ports 80 and 443.
resource "ingress_service" "shop" {
  pool  = "main"
  name  = "shop"
  hosts = ["shop.example.com"]
}

# A service of Consul's catalog, by TCP on a port that the pool has reserved.
resource "ingress_service" "postgres" {
  pool      = "main"
  name      = "postgres"
  discovery = "consul"
  port      = 5432
}
