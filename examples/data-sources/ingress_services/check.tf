# Terraform runs a check at the end of each plan and apply. One that fails is a warning.
check "services_serve" {
  data "ingress_services" "health" {
    job = "ingress"
  }

  assert {
    condition = alltrue([
      for service in data.ingress_services.health.services :
      service.ready_nodes != 0 && service.healthy_instances != 0 && service.allowed != false
    ])
    error_message = join("\n", [
      for name, service in data.ingress_services.health.services :
      format("%s: %#v nodes ready, %#v instances healthy, allowed: %#v", name, service.ready_nodes, service.healthy_instances, service.allowed)
    ])
  }
}
