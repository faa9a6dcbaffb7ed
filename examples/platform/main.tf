# The platform team's workspace has the job, the pool, its certificate and the balancer, and none of the services.
resource "ingress_job" "this" {}

resource "ingress_pool" "main" {
  job         = ingress_job.this.name
  name        = "main"
  http_port   = 80
  https_port  = 443
  spare_ports = 4

  health_port                  = 8082
  shutdown_delay               = "5s"
  proxy_protocol_trusted_cidrs = [var.balancer_cidr]
}

resource "ingress_certificate" "wildcard" {
  job             = ingress_pool.main.job
  name            = "wildcard"
  certificate_pem = var.certificate
  private_key_pem = var.private_key
  default         = true
}

module "load_balancer" {
  source            = "./modules/load-balancer"
  name              = "main"
  ports             = setsubtract(ingress_pool.main.reserved_ports, [ingress_pool.main.health_port])
  health_check_port = ingress_pool.main.health_port
  health_check_path = "/ping"
  proxy_protocol    = true
  targets           = var.node_addresses
}

output "haproxy_config" {
  value = module.load_balancer.haproxy_config
}
