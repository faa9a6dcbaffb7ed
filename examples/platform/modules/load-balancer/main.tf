# A load balancer with the inputs of a cloud one. Where that would create listeners, a target group
# and a health check, this renders them for HAProxy, so it needs no account and no provider.

output "haproxy_config" {
  description = "The contents of haproxy.cfg."
  value = templatefile("${path.module}/haproxy.cfg.tftpl", {
    name              = var.name
    ports             = var.ports
    health_check_port = var.health_check_port
    health_check_path = var.health_check_path
    targets           = var.targets
    protocol          = var.protocol
    proxy_protocol    = var.proxy_protocol
  })
}
