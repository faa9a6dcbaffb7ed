# With no port, the service gets a free one from the platform's range, and keeps it.
resource "ingress_service" "postgres" {
  name = "postgres"
}

data "ingress_services" "this" {
  job = ingress_service.postgres.job
}

module "load_balancer" {
  source            = "../../platform/modules/load-balancer"
  name              = "postgres"
  ports             = [ingress_service.postgres.port]
  health_check_port = ingress_service.postgres.port
  targets           = data.ingress_services.this.addresses
}

output "port" {
  value = ingress_service.postgres.port
}

output "haproxy_config" {
  value = module.load_balancer.haproxy_config
}
