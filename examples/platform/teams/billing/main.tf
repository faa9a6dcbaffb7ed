# A TCP service takes one of the pool's spare ports, on which the balancer already listens.
resource "ingress_service" "postgres" {
  pool = "main"
  name = "postgres"
}

output "port" {
  value = ingress_service.postgres.port
}
