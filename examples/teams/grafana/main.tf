# The job is "ingress" by default, so a team's workspace needs nothing from the platform's state.
resource "ingress_service" "grafana" {
  name     = "grafana"
  port     = 3000
  protocol = "http"
}

data "ingress_services" "this" {
  job = ingress_service.grafana.job
}

module "load_balancer" {
  source            = "../../platform/modules/load-balancer"
  name              = "grafana"
  protocol          = "http"
  ports             = [ingress_service.grafana.port]
  health_check_port = ingress_service.grafana.port
  targets           = data.ingress_services.this.addresses
}

output "haproxy_config" {
  value = module.load_balancer.haproxy_config
}
